# A text classifier whose labels are names. Reviews of one product stay on one side of the split.
model: models/sentiment/model.onnx
data:
  path: reviews.jsonl
  text: {column: review, tokenizer: models/sentiment/tokenizer.json, max_length: 128}
  label: sentiment
  classes: [negative, positive]
  group: product
metric: [accuracy, f1]
