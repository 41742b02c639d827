# Eight recipes that share one calibration pass, on arrays that are already preprocessed.
model: models/classifier.onnx
data: {path: samples.npz, label: label}
recipes:
  - base: static-fast
    grid: {range: [minmax, percentile, entropy, mse], per_channel: [true, false]}
latency: {batch_sizes: [1, 16]}
