# A language model with a key-value cache. Position ids and the empty cache are supplied.
model: models/smollm2/model.onnx
data:
  path: sentences.txt
  text: {tokenizer: models/smollm2/tokenizer.json, max_length: 128}
metric: perplexity
budget: {max_drop: 0.05}
objective: size
recipes: [dynamic, weights-int8, weights-int4]
