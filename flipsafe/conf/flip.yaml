defaults:
  - schema
  - common
  - env: default
  - algo: ppo_lag
  - risk: cost
  - shield: none
  - model: mlp
  - override hydra/job_logging: none
  - _self_
