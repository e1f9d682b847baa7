# A demo on generated clips, with a backbone small enough for a laptop.
name: paralysis
data: {manifest: manifest.csv, subject: subject, stratify: [sex], subgroups: [sex]}
inputs:
  clip: {kind: video, column: path, backbone: cnn_tiny, frames: 8, size: 32}
tasks:
  presence: {column: presence, positive: paralysis}
  side: {column: side, mirror: {left: right}}
  type: {column: type}
training:
  epochs: 20
  batch_size: 16
  lr: {loguniform: [1e-3, 4e-3]}
  task_weights: simplex
validation: {folds: 3}
search: {trials: 2}
