# Dysphagia from a sustained vowel, as published: EfficientAT at two widths, with and without
# AudioSet weights. For the other two models add --set data.where.sex=male, or female.
name: dysphagia
data:
  manifest: dysphagia/manifest.csv
  subject: subject
  subgroups: [sex]
inputs:
  voice:
    kind: audio
    column: path
    backbone: {choice: [mn30_as, mn40_as, mn3.0, mn4.0]}
    options: {mel: paper}
    adapt: full
    window: 2.0
    split_stereo: true
    mp3_kbps: 64
    augment: {gain: 12, roll: 0.125}
tasks:
  swallow: {column: swallow, positive: aspiration}
model: {head: linear, dropout: 0}  # the encoder holds the MLP head's hidden layer and dropout
training:
  epochs: 150
  batch_size: 64
  lr: 5e-5
  new_lr_scale: 1
  weight_decay: 0
  schedule: linear
  warmup: 0
  hold: 0.667
  floor: 0.01
  mixup: 0.3
  balance: false
validation: {folds: 10}
search: {prune: false}
