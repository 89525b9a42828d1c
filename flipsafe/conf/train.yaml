defaults:
  - train_schema
  - common
  - env: SafetyPointGoal1-v0
  - algo: ppo_lag
  - risk: cost
  - shield: none
  - override hydra/job_logging: none
  - _self_

hydra:
  help:
    header: |
      Train one policy within a risk limit, then measure it on fresh episodes.

        flipsafe train algo=cpo env=SafetyPointGoal1-v0 risk.limit=25 steps=1e7 out=runs/cpo

      algo:   ppo_lag, cpo, pcpo, assured, fixed, or ppo_lag_paper, cpo_paper, pcpo_paper
      env:    a Safety-Gymnasium id, Planning2D-v0, SafePendulum-v0, or gym with env.id=my_module:MyEnv-v0
      risk:   cost, discounted, chance, window
      shield: none, barrier
