# Last written by flipsafe 0.2.0
env:
  id: SafetyPointGoal1-v0
  backend: native
  python: null
  action_repeat: 4
  num_envs: 2
  max_episode_cost: null
  kwargs: {}
  horizon: null
  hazards: 4
  hazard_radius: null
  obs_noise: null
  action_noise: null
seed: 0
out: point
threads: 1
algo:
  name: ppo_lag
  keep_best: true
  hidden:
  - 4
  discount: 0.993
  trace: 0.975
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
  lr: 0.0035
  passes: 2
  clip: 0.2
  entropy: 0.04
  derivative_gain: 0.0
  kl: 0.0
  settle: 1.0
risk:
  name: chance
  limit: 0.5
  limits: {}
  budget: 1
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
  grid: null
  lr: 0.005
  minibatch: 1024
  reuse: 1.5
  memory: 32
  restarts: 0.25
  margin: 0.02
  charge_falls: false
  init: null
  finetune: false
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
