# The paralysis paper's baseline: a still with the folds open and one with them closed.
name: paralysis-stills
data:
  manifest: paralysis/manifest.csv
  subject: subject
  stratify: [sex]
inputs:
  choice:
    - open: {kind: image, column: open, backbone: timm/resnet18.a1_in1k, adapt: full}
      closed: {kind: image, column: closed, backbone: timm/resnet18.a1_in1k, adapt: full}
    - open: {kind: image, column: open, backbone: timm/resnet34.a1_in1k, adapt: full}
      closed: {kind: image, column: closed, backbone: timm/resnet34.a1_in1k, adapt: full}
tasks:
  presence: {column: presence, positive: paralysis, weight: 0.2}
  side: {column: side, mirror: {left: right}, weight: 0.3}
  type: {column: type, weight: 0.5}
model: {fusion: concatenate, head: mlp}
training: {flip: sided, augment: false, balance: false, epochs: 30}
validation: {folds: 5}
search: {prune: false}
