# Dysphagia: spectrogram CNNs, speech encoders and classical measures, two trials to a GPU.
name: dysphagia
data:
  manifest: dysphagia/manifest.csv
  subject: subject
  stratify: [sex]
  subgroups: [sex, age]
inputs:
  voice:
    choice:
      - {kind: audio, column: path, backbone: acoustic}
      - kind: audio
        column: path
        backbone: {choice: [mn10_as, mn30_as, timm/resnet18.a1_in1k]}
        adapt: {choice: [frozen, full]}
      - kind: audio
        column: path
        backbone:
          choice:
            - openai/whisper-small
            - facebook/wav2vec2-base-960h
            - MIT/ast-finetuned-audioset-10-10-0.4593
        options: {layer: {choice: [2, 4, 8, 12]}}
        adapt: {choice: [frozen, lora]}
        lora: {rank: {choice: [4, 8, 16]}, dropout: {uniform: [0.0, 0.2]}}
tasks:
  swallow: {column: swallow, positive: aspiration, sensitivity: 0.9}
model: {head: {choice: [linear, mlp]}, dropout: {uniform: [0.0, 0.5]}}
training:
  epochs: 30
  lr: {loguniform: [2e-5, 2e-3]}
  mixup: {choice: [0, 0.3]}
validation: {folds: 10}
search: {trials: 96}
resources: {gpus_per_worker: 0.5}
