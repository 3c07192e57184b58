# Strong teachers and a strong student, all of which allow commercial use. Needs a GPU.
clips:
  frames: 32
  height: 384
  width: 512
  per_video: 4
queries:
  moving_share: 0.25
  count: 384
  key_frames: 1  # AllTracker's cost follows the number of query frames
teachers:
  pool: [tapnext, bootstapir, alltracker]
student:
  init: tapnext  # on a smaller GPU: bootstapir
  steps: 15000
  frames: 24
  points: 256
  crop: null
  max_frame_step: 1
  labels: fused
  synthetic_share: 0
  accumulation: 4
  schedule: cosine
  warmup: 0.02
  loader_threads: 4
