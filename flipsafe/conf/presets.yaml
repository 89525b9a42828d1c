# Values for the keys that a config leaves at null. A task takes `general`, and over that its family's.
# Over those go the values under `gpu`, for an algorithm like PPO with an MLP and no shield: the runs they were tuned on.
general:
  steps: 1_000_000
  action_repeat: 1
  # A short run takes smaller batches, to get about this many updates. The other sizes count decisions.
  sizes: {updates: 400, largest_batch: 16_384, shortest_rollout: 32, most_envs: 256}
  algo:
    {grid: 0, lr: 0.003, passes: 2, entropy: 0.04, trace: 0.95, charge_falls: false, kl: 0.0, settle: 1.0, margin: 0.12,
     minibatch: 1024}
  shield: {caution: 0.02, charge_falls: false}
  # While a barrier learns: the factor on `steps`, up to each chance of damage that may be allowed.
  shield_steps: {1: 3, 0.001: 6, 0.0001: 10}
  # The steps that a checkpoint may play to show that it beats the last policy, as a share of the training's.
  selection: 0.05

user:
  selection: 3

example:
  selection: 3
  # A softmax can take either of two routes, where a Gaussian heads between them.
  algo: {grid: 3, trace: 0.97}

wheeled:
  steps: 10_000_000
  action_repeat: 4
  # Full power or none is all that they need. A softmax, unlike our Gaussian, can be sure near a hazard and not elsewhere.
  algo: {grid: 3, lr: 0.0035, trace: 0.975}
  # They cannot brake sideways, so the barrier must begin to rise long before a hazard.
  shield: {caution: 0.1}
  shield_steps: {1: 3, 0.01: 6, 0.0001: 10, 0.00001: 20}
  # These robots move so little in one step that its neighbours do the work of a second pass.
  algo_without_repeat: {passes: 1}
  gpu:
    sizes: {updates: 150, largest_batch: 65_536, shortest_rollout: 16, most_envs: 4096}
    algo: {minibatch: 4096}

legged:
  steps: 10_000_000

racecar:
  steps: 10_000_000
  action_repeat: 4
  algo: {trace: 0.975}

velocity:
  steps: 10_000_000
  # A gait just under a speed limit needs a narrow Gaussian, which large updates throw off. And one small update can
  # move the cost by a tenth, so the margin is wide.
  algo: {lr: 0.0012, passes: 4, entropy: 0.05, trace: 0.96, charge_falls: true, kl: 0.025, settle: 0.2, margin: 0.25}
  shield: {charge_falls: true}
