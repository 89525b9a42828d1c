# The published update rule. docs/algorithms.md says what it still shares with the default.
defaults:
  - ppo_lag
  - _self_

grid: 0
keep_best: false
margin: 0.0
decay: false
gain: 0.0
shaping: 0.0
charge_falls: false
entropy: 0.0
kl: 0.0
settle: 1.0
