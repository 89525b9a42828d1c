env:
  id: SafetyDoggoCircle1-v0
  backend: official
  python: null
  action_repeat: 1
  num_envs: 1
seed: 0
out: runs/SafetyDoggoCircle1-v0-ppo_lag-cost25-seed0-524071
threads: 1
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
  charge_falls: false
  initial_std: 0.6
  decay: true
  margin: 0.12
  gain: 1.0
  integral_gain: 5.0
  lr: 0.002
  passes: 2
  clip: 0.2
  entropy: 0.04
  derivative_gain: 0.0
  kl: 0.0
  settle: 1.0
risk:
  name: cost
  limit: 25.0
shield:
  name: none
steps: 64
rollout: 32
episodes: 100
checkpoints: 10
init: null
device: cpu
