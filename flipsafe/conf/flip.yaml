defaults:
  - flip_schema
  - common
  - env: default
  - algo: ppo_lag
  - risk: cost
  - shield: none
  - override hydra/job_logging: none
  - _self_

hydra:
  help:
    header: |
      Train at several risk levels, mix the best two policies, and certify the mixture's risk.

        flipsafe flip env=SafetyPointGoal1-v0 risk=chance risk.limit=0.1 levels=6 out=runs/flip
        flipsafe flip 'candidates=[runs/a,runs/b]' risk=chance risk.limit=0.1 out=runs/mix

      algo, env, risk and shield are as in `flipsafe train --help`. coin: episode, step. launcher: local, ray.
