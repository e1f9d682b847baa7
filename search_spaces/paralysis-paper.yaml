# Vocal-fold paralysis from video, as published: seven backbones, each trained on each task alone
# and on all three (28 trials). The paper gives no optimiser, rate, epochs or widths.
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
    backbone: {choice: [timesformer, c3d, i3d, slowfast, uniformerv2, tsm, tpn]}
    adapt: full
    jitter: false
tasks:
  presence: {column: presence, positive: paralysis}
  side: {column: side, mirror: {left: right}}
  type: {column: type}
model: {fusion: linear, head: mlp}
training:
  task_weights:
    choice:
      - {presence: 0.2, side: 0.3, type: 0.5}
      - {presence: 1}
      - {side: 1}
      - {type: 1}
  flip: sided
  augment: false
  balance: false
  epochs: 30
  batch_size: 16
  lr: 5e-5
validation: {folds: 5}
search: {trials: 28, prune: false, winners: per_task}
