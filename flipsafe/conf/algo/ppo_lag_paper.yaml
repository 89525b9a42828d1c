# The algorithm as published, without the departures that docs/algorithms.md lists.
defaults:
  - ppo_lag
  - _self_

margin: 0.0
decay: false
gain: 0.0
shaping: 0.0
charge_falls: false
entropy: 0.0
kl: 0.0
settle: 1.0
