# The carcinoma paper's two tables as one sweep: MMGC-Net, its ablation, CLIP, BLIP, ViLT and ALIGN.
# The paper does not say what is frozen or how wide the projectors are.
name: carcinoma
data:
  manifest: carcinoma/manifest.csv
  subject: subject
inputs:
  choice:
    - frame: &blip2 {kind: image, column: path, backbone: blip2}
      report: &llama {kind: text, column: report, backbone: meta-llama/Meta-Llama-3-8B}
    - frame: *blip2
    - report: *llama
    - frame: {kind: image, column: path, backbone: clip}
      report: {kind: text, column: report, backbone: clip}
    - frame: {kind: image, column: path, backbone: blip}
      report: {kind: text, column: report, backbone: blip}
    - frame: {kind: image, column: path, backbone: vilt}
      report: {kind: text, column: report, joins: frame}
    - frame: {kind: image, column: path, backbone: align}
      report: {kind: text, column: report, backbone: align}
tasks:
  diagnosis: {column: diagnosis, positive: carcinoma}
model: {fusion: project, width: 512, dropout: 0}
training: {epochs: 80, lr: 1e-5, new_lr_scale: 1, augment: false, balance: false}
validation: {test: 0.1, holdout: 0.1, repeats: 5}
search: {prune: false}
