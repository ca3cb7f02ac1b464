# `auto` on all of CIFAR-10 through DINOv2. Usage: steadyfit run benchmarks/dinov2.yaml
data:
  dataset: cifar10
  transforms:
    - {kind: backbone, model: facebook/dinov2-small, image_size: 98}
model: {kind: auto}
privacy:
  - {protects: everyone, epsilon: 1}
  - {protects: everyone, epsilon: 0.25}
