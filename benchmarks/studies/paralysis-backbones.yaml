# The generated paralysis cohort through each tiny video backbone, and through two stills.
name: paralysis
data: {manifest: manifest.csv, subject: subject, stratify: [sex]}
inputs:
  choice:
    - clip:
        kind: video
        column: path
        backbone:
          choice: [c3d_tiny, i3d_tiny, slowfast_tiny, timesformer_tiny, uniformerv2_tiny, tsm_tiny,
                   tpn_tiny, x3d_tiny, videomae_tiny, cnn_tiny]
    - open: {kind: image, column: open, backbone: cnn_tiny}
      closed: {kind: image, column: closed, backbone: cnn_tiny}
tasks:
  presence: {column: presence, positive: paralysis, weight: 0.2}
  side: {column: side, mirror: {left: right}, weight: 0.3}
  type: {column: type, weight: 0.5}
model: {fusion: linear, width: 64, head: mlp, hidden: 64}
training: {epochs: 25, batch_size: 16, lr: 2e-3, new_lr_scale: 1, precision: fp32}
validation: {folds: 3}
search: {prune: false, refit: false}
