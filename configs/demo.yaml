# `make demo` runs this job, after examples/fit_digits.py has fitted the model.
name: demo
model: ../examples/generated/digits.onnx
data:
  calibration: ../examples/generated/calibration.npz
  evaluation: ../examples/generated/evaluation.npz
  label: label
metric: accuracy
budget: {max_drop: 0.01}
recipes:
  - static-fast
  - static
  - {name: minmax-qdq, base: static-fast, range: minmax, format: qdq}
  - {name: overridden, base: static, overrides: ../examples/digits_overrides.json}
  - weights-int8
  - auto
