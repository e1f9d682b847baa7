# Malignancy and leukoplakia from contact endoscopy frames, two workers to a fold.
name: lesions
data:
  manifest: lesions/manifest.csv
  subject: subject
  stratify: [leukoplakia]
  subgroups: [leukoplakia]
inputs:
  frame:
    kind: image
    column: path
    size: 128
    backbone: {choice: [timm/resnet18.a1_in1k, facebook/dinov2-small]}
    adapt: {choice: [frozen, lora, full]}
    lora: {rank: {choice: [4, 8, 16]}, alpha: 16, dropout: {uniform: [0.0, 0.2]}}
tasks:
  malignancy: {column: label, positive: malignant, weight: {uniform: [0.2, 1.0]}}
  leukoplakia: {column: leukoplakia, positive: yes, weight: 0.3}
training: {epochs: 5, frozen_epochs: 20, batch_size: 32, lr: {loguniform: [1e-5, 1e-3]}}
validation: {folds: 5, seed: 0}
search: {trials: 16, metric: malignancy/auroc}
resources: {workers_per_fold: 2}
