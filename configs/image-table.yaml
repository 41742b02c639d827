# An image classifier, with tables of paths and class ids, and its preprocessing spelt out.
extends: shared.yaml
model: models/resnet50.onnx
data:
  calibration: imagenet/calibration.csv
  evaluation: imagenet/evaluation.csv
  label: label
  image: {resize: 256, crop: 224, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
metric: [accuracy, top5]
