defaults:
  - tabular_schema
  - common
  - override hydra/job_logging: none
  - _self_
