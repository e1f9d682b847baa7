# The generated paralysis cohort: the three tasks together, and each alone.
name: paralysis
data: {manifest: manifest.csv, subject: subject, stratify: [sex]}
inputs:
  clip: {kind: video, column: path, backbone: cnn_tiny, frames: 8}
tasks:
  presence: {column: presence, positive: paralysis}
  side: {column: side, mirror: {left: right}}
  type: {column: type}
model: {fusion: linear, width: 64, head: mlp, hidden: 64}
training:
  task_weights: {choice: [{presence: 0.2, side: 0.3, type: 0.5}, {presence: 1}, {side: 1}, {type: 1}]}
  epochs: 25
  batch_size: 16
  lr: 2e-3
  new_lr_scale: 1
  precision: fp32
validation: {folds: 3}
search: {prune: false, refit: false, winners: per_task}
