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
seed: 0
out: sac
threads: 1
algo:
  name: sac_lag
  keep_best: true
  hidden:
  - 4
  discount: 0.99
  cost_discount: 0.985
  lr: 0.001
  minibatch: 256
  updates: 0.0625
  lookahead: 3
  memory: 200000
  target_rate: 0.02
  grid: 3
  wariness: 0.05
  margin: 0.12
  gain: 0.5
  integral_gain: 5.0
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
  activation: relu
  layer_norm: false
eval_every: null
eval_episodes: 20
callbacks: []
wandb: null
