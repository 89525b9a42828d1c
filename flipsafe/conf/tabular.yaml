defaults:
  - schema
  - common
  - override hydra/job_logging: none
  - _self_
