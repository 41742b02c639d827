# A speech encoder. A hook turns a folder of WAV files into its features.
model: models/whisper-encoder/model.onnx
data:
  path: {call: hooks/speech.py:log_mel_rows, args: {folder: clips}, depends: [clips]}
