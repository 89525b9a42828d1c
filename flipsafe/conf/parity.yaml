defaults:
  - parity_schema
  - common
  - env: default
  - override hydra/job_logging: none
  - _self_

hydra:
  help:
    header: |
      Check a native task against the official simulator on this machine.

        flipsafe parity env=SafetyCarGoal1-v0
