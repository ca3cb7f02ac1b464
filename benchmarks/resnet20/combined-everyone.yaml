# combined.yaml with what the proof of `everyone` needs: frozen norms, and each row's gradient clipped.
# The private model trains on the whole pool and takes nothing from the replicas, so those are small.
name: ResNet20, combined, everyone
data: {dataset: cifar10, public_size: 5000, pool_size: 10000, test_size: 5000, augment: [crop, flip]}
model: {kind: resnet20, norm: frozen}
pretrain: {epochs: 20, batch_size: 128}
replicas: {count: 2, sampling: {kind: random, size: 128}}
training:
  epochs: 20
  weight_decay: 0.01
  pruning: {amount: 0.3, when: before}
  clipping: {kind: sample, max_norm: 0.5}
  measure_every: 20
privacy:
  - {protects: everyone, epsilon: 1, draws: 1}
