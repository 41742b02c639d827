# An object detector, judged on its detections. Each line of the table is like
#   {"image": "photos/1.jpg", "objects": [{"class": 17, "box": [x0, y0, x1, y1]}]}
# with boxes as fractions of the image's width and height.
model: models/detr/model.onnx
data:
  path: objects.jsonl
  image: {preprocessor: models/detr/preprocessor_config.json}
  predict: {call: hooks/detection.py:detect, args: {threshold: 0.7}}
metric: {call: hooks/detection.py:f1}
budget: {max_drop: 0.02}
