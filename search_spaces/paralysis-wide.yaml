# Paralysis on a GPU cluster: backbones, loss weights and LoRA settings, four GPUs to a fold.
name: paralysis
data:
  manifest: paralysis/manifest.csv
  subject: subject
  stratify: [sex]
  subgroups: [sex]
inputs:
  clip:
    kind: video
    column: path
    crop: picture
    backbone:
      choice: [facebook/dinov2-small, i3d, slowfast, timesformer, uniformerv2, tsm, tpn, x3d, videomae]
    adapt: {choice: [frozen, lora, full]}
    lora:
      rank: {choice: [4, 8, 16, 32]}
      alpha: {choice: [8, 16, 32]}
      dropout: {uniform: [0.0, 0.2]}
      last_blocks: {choice: [2, 4, null]}
tasks:
  presence: {column: presence, positive: paralysis}
  side: {column: side, mirror: {left: right}}
  type: {column: type}
model: {fusion: linear, head: mlp, dropout: {uniform: [0.0, 0.5]}}
training:
  task_weights: simplex
  epochs: 20
  batch_size: 32
  lr: {loguniform: [1e-5, 1e-3]}
validation: {folds: 5}
search: {trials: 96, winners: per_task}
resources: {workers_per_fold: 4}
