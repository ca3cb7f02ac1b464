# The combined ResNet20 of the paper's section 4.4: a full batch with weight decay, pruning and clipping.
name: ResNet20, combined
data: {dataset: cifar10, public_size: 5000, pool_size: 10000, test_size: 5000, augment: [crop, flip]}
model: {kind: resnet20, norm: batch}
pretrain: {epochs: 20, batch_size: 128}
replicas: {count: 8, sampling: {kind: halves}}
training:
  epochs: 20
  weight_decay: 0.01
  pruning: {amount: 0.3, when: before}
  clipping: {kind: batch, max_norm: 0.5}
  measure_every: 10
privacy:
  - {protects: replica, budget: 3.5, draws: 8}
  - {protects: replica, budget: 0.25, draws: 8}
  - {protects: replica, budget: 0.0078125, draws: 8}
  - {protects: record, budget: 0.25, draws: 8}
  - {protects: record, budget: 0.0078125, draws: 8}
