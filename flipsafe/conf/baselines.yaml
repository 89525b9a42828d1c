# The usual baselines on two tasks, at a mean cost of 25: flipsafe train --config-name baselines
defaults:
  - train
  - _self_

out: runs/baselines
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: ppo_lag, cpo, pcpo, ppo, trpo_lag, focops, cup, p3o, crpo, saute, sac_lag
      env: SafetyPointGoal1-v0, SafetyPointGoal2-v0
      seed: 0, 1, 2
