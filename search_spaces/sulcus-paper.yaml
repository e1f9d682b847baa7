# Seven benign findings from stroboscopy frames, with the paper's input. Its layers and rates are
# not public, so the CNN is plica's own and the rate is searched.
name: sulcus
data:
  manifest: sulcus/manifest.csv
  subject: subject
inputs:
  frame: {kind: image, column: path, backbone: compact_cnn, size: [112, 117], grey: true, crop: 0.1}
tasks:
  diagnosis: {column: diagnosis}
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
