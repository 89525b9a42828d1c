defaults:
  - tabular_schema
  - common
  - override hydra/job_logging: none
  - _self_

hydra:
  help:
    header: |
      Run the tabular experiments on almost-sure constraints, and plot them.

        flipsafe tabular out=runs/tabular
