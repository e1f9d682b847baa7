# A demo on generated vowels, with a backbone small enough for a laptop.
name: dysphagia
data: {manifest: manifest.csv, subject: subject, subgroups: [sex]}
inputs:
  voice: {kind: audio, column: path, backbone: mn_tiny, window: 1.0}
tasks:
  swallow: {column: swallow, positive: aspiration}
training:
  epochs: 6
  batch_size: 16
  lr: {loguniform: [1e-3, 6e-3]}
validation: {folds: 3}
search: {trials: 2}
