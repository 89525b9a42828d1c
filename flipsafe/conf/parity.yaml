defaults:
  - schema
  - common
  - env: default
  - override hydra/job_logging: none
  - _self_
