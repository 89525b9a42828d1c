# The published update rule. docs/algorithms.md says what it still shares with the default.
defaults:
  - cpo
  - _self_

grid: 0
keep_best: false
margin: 0.0
decay: false
gain: 1.0
integral_gain: 0.0
kl: 0.01
fisher_samples: 1000000000
shaping: 0.0
charge_falls: false
