env:
  id: Planning2D-v0
  backend: native
  python: null
  action_repeat: 1
  num_envs: 4
seed: 0
out: cpo
threads: null
algo:
  name: cpo
  hidden:
  - 4
  discount: 0.993
  trace: 0.985
  critic_lr: 0.002
  critic_passes: 2
  minibatch: 1024
  cost_discount: 0.985
  shaping: 4.0
  initial_std: 0.6
  decay: true
  margin: 0.12
  gain: 5.0
  integral_gain: 100.0
  kl: 0.02
  damping: 0.03
  solver_steps: 8
  fisher_samples: 1024
risk:
  name: window
  limit: 0.01
  horizon: 10
shield:
  name: none
steps: 400
rollout: 16
episodes: 2
checkpoints: 0
init: null
device: cpu
