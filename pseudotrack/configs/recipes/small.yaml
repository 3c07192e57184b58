# `small` as teacher and student. It runs on a CPU and allows commercial use, and downloads a 47 MB backbone.
teachers:
  pool:
    - flow_warp
    - small
    # At a coarser scale it goes wrong in other places, where `tiny` would go wrong along with `small`.
    - {name: coarse_flow_warp, tracker: flow_warp, options: {scale: 0.66}}
student:
  init: small
