# One job for each model that the glob matches, with data and results in a bucket.
extends: shared.yaml
model: models/nightly/*.onnx
data: {path: s3://my-bucket/samples.npz, label: label}
publish: s3://my-bucket/quantized
