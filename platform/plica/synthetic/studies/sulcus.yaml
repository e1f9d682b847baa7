# A demo on generated frames, with a backbone small enough for a laptop.
name: sulcus
data:
  manifest: manifest.csv
  subject: subject
  where: {diagnosis: [healthy, sulcus]}
  subgroups: [sex]
inputs:
  frame: {kind: image, column: path, backbone: cnn_tiny, size: 48}
tasks:
  diagnosis: {column: diagnosis, positive: sulcus, mirror: {}}
training:
  epochs: 12
  batch_size: {choice: [16, 32]}
  lr: {loguniform: [1e-3, 6e-3]}
validation: {folds: 3}
search: {trials: 4}
