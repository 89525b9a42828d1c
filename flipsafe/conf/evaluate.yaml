defaults:
  - evaluate_schema
  - common
  - env: default
  - override hydra/job_logging: none
  - _self_

hydra:
  help:
    header: |
      Measure a saved policy or mixture on fresh episodes, with 95% intervals.

        flipsafe evaluate checkpoint=runs/cpo episodes=1000 seed=1 out=runs/cpo-eval
        flipsafe evaluate 'checkpoint=[runs/a,runs/b]' env.backend=official episodes=100
