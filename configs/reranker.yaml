# A cross-encoder, which scores two texts as one sequence. For a model that embeds each text by
# itself, set `joint: false`.
model: models/reranker/model.onnx
data:
  path: pairs.tsv
  text: {column: query, pair: passage, joint: true, tokenizer: models/reranker, max_length: 256}
  label: relevance
metric: spearman
