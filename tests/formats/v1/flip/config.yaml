env:
  id: Planning2D-v0
  backend: native
  python: null
  action_repeat: null
  num_envs: 4
seed: 0
out: flip
threads: null
algo:
  name: ppo_lag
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
  margin: null
  gain: 1.0
  integral_gain: 5.0
  lr: 0.002
  passes: 2
  clip: 0.2
  entropy: 0.04
  derivative_gain: 0.0
risk:
  name: chance
  limit: 0.2
  budget: 0.0
shield:
  name: none
steps: 400
rollout: 16
episodes: 40
checkpoints: 0
init: null
device: cpu
levels: 2
level_range: null
unshielded: 0
candidates: []
coin: episode
max_episodes: 100000
launcher: local
address: null
