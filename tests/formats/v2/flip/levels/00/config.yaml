# Last written by flipsafe 0.2.0
env:
  id: Planning2D-v0
  backend: native
  python: null
  action_repeat: 1
  num_envs: 4
  max_episode_cost: null
  kwargs: {}
  horizon: null
  hazards: null
  hazard_radius: null
  obs_noise: null
  action_noise: null
seed: 1905993885
out: flip/levels/00
threads: 1
algo:
  name: ppo_lag
  keep_best: true
  hidden:
  - 4
  discount: 0.993
  trace: 0.97
  critic_lr: 0.002
  critic_passes: 2
  minibatch: 1024
  wariness: 0.05
  cost_discount: 0.985
  shaping: 4.0
  charge_falls: false
  grid: 3
  initial_std: 0.6
  decay: true
  margin: 0.12
  gain: 1.0
  integral_gain: 5.0
  lr: 0.003
  passes: 2
  clip: 0.2
  entropy: 0.04
  derivative_gain: 0.0
  kl: 0.0
  settle: 1.0
risk:
  name: chance
  limit: 0.09795
  limits: {}
  budget: 0.0
shield:
  name: none
steps: 400
rollout: 16
episodes: 2
checkpoints: 0
init: null
device: cpu
model:
  name: mlp
  activation: relu
  layer_norm: false
eval_every: null
eval_episodes: 20
callbacks: []
wandb: null
