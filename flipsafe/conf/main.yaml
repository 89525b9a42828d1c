# The main job, which `make run` runs: at most 1 episode in 1,000 may touch a hazard.
defaults:
  - flip
  - override env: SafetyPointGoal1-v0
  - override risk: chance
  - override shield: barrier
  - _self_

risk:
  limit: 0.001
# One shielded policy is trained. Its thresholds are the risk levels that the linear program mixes.
levels: 1
level_range: [0.001, 0.001]
steps: 40_000_000
max_episodes: 15_000
out: runs/main
