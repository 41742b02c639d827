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
recipes:
  # Durations are rounded up, so the least change in them gives sound of another length, which
  # cannot be compared with float's. The text encoder and the duration predictor stay as they are.
  - {base: weights-int8, exclude: ["/enc_p/*", "/dp/*"]}
  - {base: fp16, exclude: ["/enc_p/*", "/dp/*"]}
