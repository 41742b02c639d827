# A regressor with several inputs: one from a column, one from many, and one constant.
model: models/prices.onnx
data:
  path: sales.parquet
  inputs:
    region: region_id
    features: [area, rooms, age]
    temperature: {value: 1.0}
  label: price
metric: [mae, rmse]
