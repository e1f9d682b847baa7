# Carcinoma on a GPU cluster: LoRA on either encoder, and an answer when the report is missing.
name: carcinoma
data:
  manifest: carcinoma/manifest.csv
  subject: subject
  subgroups: [sex, age]
inputs:
  frame:
    kind: image
    column: path
    backbone: {choice: [blip2, clip, facebook/dinov2-base]}
    adapt: {choice: [frozen, lora]}
    lora: {rank: {choice: [4, 8, 16]}, last_blocks: {choice: [2, 6]}}
  report:
    kind: text
    column: report
    backbone: {choice: [meta-llama/Meta-Llama-3-8B, FacebookAI/xlm-roberta-base]}
    adapt: {choice: [frozen, lora]}
    lora: {rank: {choice: [4, 8, 16]}, last_blocks: {choice: [2, 6]}}
    modality_dropout: {uniform: [0.1, 0.4]}
tasks:
  diagnosis: {column: diagnosis, positive: carcinoma, sensitivity: 0.9}
model: {fusion: {choice: [project, concatenate]}, dropout: {uniform: [0.0, 0.5]}}
training: {epochs: 10, lr: {loguniform: [1e-5, 1e-3]}}
validation: {test: 0.15, folds: 5}
search: {trials: 48}
resources: {workers_per_fold: 2}
