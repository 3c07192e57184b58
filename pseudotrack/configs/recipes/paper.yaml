# CoTracker3's published recipe for its offline model. Needs a GPU; the weights are non-commercial.
clips:
  frames: 79
  min_frames: 40
  random_length: true
  height: 384
  width: 512
  per_video: 4
  resize: false
  step: length
  curate: false
queries:
  count: 384
  key_frames: 8
  key_span: 0.25
  moving_share: 0
  too_few: skip
teachers:
  per_clip: 1
  pool:
    - name: cotracker2
      options: {protocol: recipe}
    - name: cotracker3_online
      weights: hf://facebook/cotracker3/baseline_online.pth
      options: {protocol: recipe}
    - name: cotracker3_offline
      weights: hf://facebook/cotracker3/baseline_offline.pth
      options: {protocol: recipe}
    - name: tapir
      options: {resolution: [256, 256]}
student:  # the published batch is 32 clips: workers x accumulation
  init: hf://facebook/cotracker3/baseline_offline.pth
  steps: 15000
  frames: 79
  points: 384
  iterations: 4
  batch_size: 1
  optimiser: adamw
  learning_rate: 5.0e-5
  schedule: cosine
  warmup: 0
  weight_decay: 1.0e-5
  gradient_limit: 10
  track_weight: 1
  huber_delta: 6
  rescale: false
  crop: null
  max_frame_step: 1
  augment: false
  labels: random
  synthetic_share: 0
  hold_visibility: 0
  freeze_visibility: true
  loader_threads: 4
pretrain:
  network: cotracker3_offline
  steps: 50000
  height: 384
  width: 512
  resolution: [384, 512]
  frames: 59
  min_frames: 30
  points: 512
  iterations: 4
  batch_size: 1
  optimiser: adamw
  learning_rate: 5.0e-4
  schedule: cosine
  warmup: 0.05
  weight_decay: 5.0e-4
  gradient_limit: 1
  track_weight: 1
  huber_delta: 6
  confidence_radius: 12
  scene_uses: 1
  span: null
  scenes: {speed: 1}
