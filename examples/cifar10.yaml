# CIFAR-10 through a pretrained ResNet-18. The features are computed once and cached.
# Remove pool_size and test_size to use all 60,000 images.
name: CIFAR-10 through ResNet-18
data:
  dataset: cifar10
  pool_size: 3000
  test_size: 1000
  transforms:
    - {kind: backbone, model: timm/resnet18.a1_in1k, image_size: 128}
training:
  weight_decay: 1e-2
privacy:
  - {protects: record, budget: 0.0625}
