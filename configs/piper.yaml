# A piper voice. A hook turns sentences into phoneme ids; it needs the espeak-ng program.
model: models/piper/model.onnx
data:
  path:
    call: hooks/piper.py:phoneme_rows
    args: {sentences: sentences.txt, voice: models/piper/model.onnx.json}
    depends: [sentences.txt, models/piper/model.onnx.json]
  inputs:
    scales: {value: [0.667, 1.0, 0.333]}  # noise, length, and noise in the durations
  limit: 40
objective: size
