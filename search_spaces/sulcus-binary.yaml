# Sulcus against healthy: sulcus-paper.yaml's manifest, filtered, with the paper's smaller input.
name: sulcus-binary
data:
  manifest: sulcus/manifest.csv
  subject: subject
  where: {diagnosis: [healthy, sulcus]}
inputs:
  frame: {kind: image, column: path, backbone: compact_cnn, size: [45, 46], crop: 0.1}
tasks:
  diagnosis: {column: diagnosis, positive: sulcus}
training:
  epochs: 30
  batch_size: 64
  lr: {choice: [1e-3, 3e-4]}
  new_lr_scale: 1
  weight_decay: 0
  schedule: constant
  warmup: 0
  augment: false
validation: {test: 0.1, holdout: 0.1}
