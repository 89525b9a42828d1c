# The main job, which `make run` runs: at most a 1% chance of touching a hazard in an episode.
defaults:
  - flip
  - override env: SafetyPointGoal1-v0
  - override risk: chance
  - override shield: barrier
  - _self_

risk:
  limit: 0.01
levels: 1
level_range: [0.006, 0.008]
unshielded: 3
steps: 24_000_000
max_episodes: 12_000
out: runs/main
