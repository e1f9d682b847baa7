# A demo on generated pictures and reports, with backbones small enough for a laptop.
name: carcinoma
data: {manifest: manifest.csv, subject: subject, subgroups: [sex]}
inputs:
  frame: {kind: image, column: path, backbone: cnn_tiny, size: 48}
  report: {kind: text, column: report, backbone: llama_tiny, max_tokens: 160}
tasks:
  diagnosis: {column: diagnosis, positive: carcinoma}
model:
  inputs: {choice: [[frame, report], [frame], [report]]}
  fusion: project
  width: 32
training: {epochs: 20, batch_size: 16, lr: 1e-3, new_lr_scale: 1}
validation: {folds: 3}
search: {prune: false}
