# Seven benign findings with pretrained backbones, two trials to a GPU.
name: sulcus
data:
  manifest: sulcus/manifest.csv
  subject: subject
  subgroups: [sex, age]
inputs:
  frame:
    kind: image
    column: path
    crop: picture
    backbone: {choice: [timm/resnet18.a1_in1k, timm/resnet50.a1_in1k, facebook/dinov2-small]}
    adapt: {choice: [frozen, lora, full]}
    lora: {rank: {choice: [4, 8, 16]}, dropout: {uniform: [0.0, 0.2]}}
tasks:
  diagnosis: {column: diagnosis, mirror: {}}
training:
  epochs: 10
  batch_size: 64
  lr: {loguniform: [1e-5, 1e-3]}
  mixup: {choice: [0, 0.2]}
validation: {folds: 5}
search: {trials: 48}
resources: {gpus_per_worker: 0.5}
