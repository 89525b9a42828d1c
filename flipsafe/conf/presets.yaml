# Values for the keys that a config leaves at null. A task takes `general`, and over that its family's.
general:
  steps: 1_000_000
  action_repeat: 1
  algo:
    {grid: 0, lr: 0.003, passes: 2, entropy: 0.04, trace: 0.95, charge_falls: false, kl: 0.0, settle: 1.0, margin: 0.12}
  shield: {caution: 0.02}

example:
  # A softmax can take either of two routes, where a Gaussian heads between them.
  algo: {grid: 3, trace: 0.97}

wheeled:
  steps: 10_000_000
  action_repeat: 4
  # Their motors saturate, so full power or none is all that a policy needs, and it can then be exact near a hazard.
  algo: {grid: 3, lr: 0.0035, trace: 0.975}
  # They cannot brake sideways, so the barrier must begin to rise long before a hazard.
  shield: {caution: 0.1}
  # These robots move so little in one step that its neighbours do the work of a second pass.
  algo_without_repeat: {passes: 1}

legged:
  steps: 10_000_000

racecar:
  steps: 10_000_000
  action_repeat: 4

velocity:
  steps: 10_000_000
  # A gait just under a speed limit needs a narrow Gaussian, which large updates throw off. And one small update can
  # move the cost by a tenth, so the margin is wide.
  algo: {lr: 0.0012, passes: 4, entropy: 0.05, trace: 0.96, charge_falls: true, kl: 0.025, settle: 0.2, margin: 0.25}
