# steadyfit run examples/digits.yaml
name: digits at two budgets
data:
  dataset: digits
replicas:
  count: 16
  sampling: {kind: halves}
training:
  epochs: 50
  weight_decay: 1e-2
privacy:
  - {protects: record, budget: 0.0625}
  - {protects: record, budget: 0.0078125}
