# An image classifier from Hugging Face, with one subfolder of photos for each class name.
model: models/vit/model.onnx
data:
  path: photos
  classes: models/vit/config.json
  image: {preprocessor: models/vit/preprocessor_config.json}
  limit: {evaluation: 2000}
