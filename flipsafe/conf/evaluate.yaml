defaults:
  - schema
  - common
  - env: default
  - risk: null
  - model: null
  - override hydra/job_logging: none
  - _self_
