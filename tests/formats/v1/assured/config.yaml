env:
  id: SafePendulum-v0
  backend: native
  python: null
  action_repeat: 1
  num_envs: 4
seed: 0
out: assured
threads: null
algo:
  name: assured
  hidden:
  - 4
  discount: 0.993
  trace: 0.95
  critic_lr: 0.002
  critic_passes: 2
  minibatch: 1024
  lr: 0.001
  passes: 2
  temperature: 0.3
  final_temperature: 0.03
risk:
  name: cost
  limit: 25.0
shield:
  name: barrier
  hidden:
  - 4
  discount: 0.992
  threshold: 0.04
  anneal: 0.15
  backup: auto
  caution: 0.1
  explore: 0.5
  grid: 3
  lr: 0.002
  minibatch: 1024
  reuse: 1.5
  memory: 32
steps: 400
rollout: 16
episodes: 2
checkpoints: 0
init: null
device: cpu
