# Last written by flipsafe 0.2.0
env:
  id: SafetyHopperVelocity-v1
  backend: native
  python: null
  action_repeat: 1
  num_envs: 2
  max_episode_cost: null
  kwargs: {}
  horizon: null
  hazards: null
  hazard_radius: null
  obs_noise: null
  action_noise: null
seed: 0
out: hopper
threads: 1
algo:
  name: ppo_lag
  keep_best: true
  hidden:
  - 4
  discount: 0.993
  trace: 0.96
  critic_lr: 0.002
  critic_passes: 2
  minibatch: 1024
  wariness: 0.05
  cost_discount: 0.985
  shaping: 4.0
  charge_falls: true
  grid: 0
  initial_std: 0.6
  decay: true
  margin: 0.25
  gain: 1.0
  integral_gain: 5.0
  lr: 0.0012
  passes: 4
  clip: 0.2
  entropy: 0.05
  derivative_gain: 0.0
  kl: 0.025
  settle: 0.2
risk:
  name: cost
  limit: 25.0
  limits: {}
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
  activation: tanh
  layer_norm: true
eval_every: null
eval_episodes: 20
callbacks: []
wandb: null
