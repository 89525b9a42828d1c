# The algorithm as published, without the departures that docs/algorithms.md lists.
defaults:
  - cpo
  - _self_

margin: 0.0
decay: false
gain: 1.0
integral_gain: 0.0
kl: 0.01
fisher_samples: 1000000000
shaping: 0.0
charge_falls: false
