defaults:
  - export_schema
  - common
  - override hydra/job_logging: none
  - _self_

hydra:
  help:
    header: |
      Write a policy, a shielded policy or a mixture as ONNX.

        flipsafe export checkpoint=runs/flip out=policy.onnx
