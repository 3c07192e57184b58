# The strongest teachers, and CoTracker3 as the student. Needs a GPU; the weights are non-commercial.
clips:
  frames: 32
  height: 384
  width: 512
  per_video: 4
queries:
  moving_share: 0.25
  count: 768  # twice what a step sees, so that visits to a clip differ
  key_frames: 1  # so that each frame goes through CoWTracker once
teachers:
  per_clip: 1
  pool: [cowtracker, cotracker3_offline, cotracker3_online, tapir]
student:
  init: cotracker3_offline
  steps: 15000
  frames: 32
  points: 384
  iterations: 4
  crop: null
  max_frame_step: 1
  labels: random
  synthetic_share: 0
  batch_size: 1
  optimiser: adamw
  learning_rate: 5.0e-5
  schedule: cosine
  warmup: 0.02
  gradient_limit: 10
  track_weight: 1
  huber_delta: 6
  loader_threads: 4
