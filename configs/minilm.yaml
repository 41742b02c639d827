# A sentence embedder straight from the Hugging Face Hub. There are no labels, so `auto` keeps
# the embeddings close to those of the float model.
name: minilm
model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
data:
  path: sentences.txt  # model-written, for this example; use text like the text you will embed
  text: {tokenizer: hf://Xenova/all-MiniLM-L6-v2, max_length: 128}
