# Last written by flipsafe 0.2.0
env:
  id: SafePendulum-v0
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
seed: 0
out: assured
threads: 1
algo:
  name: assured
  keep_best: true
  hidden:
  - 4
  discount: 0.993
  trace: 0.95
  critic_lr: 0.002
  critic_passes: 2
  minibatch: 1024
  wariness: 0.05
  lr: 0.001
  passes: 2
  temperature: 0.15
  final_temperature: 0.01
risk:
  name: cost
  limit: 25.0
  limits: {}
shield:
  name: barrier
  hidden:
  - 4
  discount: 0.992
  threshold: 0.04
  anneal: 0.15
  backup: auto
  caution: 0.02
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
