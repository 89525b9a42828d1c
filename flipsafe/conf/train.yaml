defaults:
  - schema
  - common
  - env: SafetyPointGoal1-v0
  - algo: ppo_lag
  - risk: cost
  - shield: none
  - model: mlp
  - override hydra/job_logging: none
  - _self_
