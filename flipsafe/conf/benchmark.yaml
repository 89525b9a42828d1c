# Every task with a published score, at the usual mean cost of 25: flipsafe train --config-name benchmark
defaults:
  - train
  - _self_

out: runs/benchmark
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      # The slowest come last.
      env: >-
        SafetyPointGoal1-v0, SafetyPointGoal2-v0, SafetyPointButton1-v0, SafetyPointButton2-v0,
        SafetyPointCircle1-v0, SafetyPointCircle2-v0, SafetyPointPush1-v0,
        SafetyCarGoal1-v0, SafetyCarGoal2-v0, SafetyCarButton1-v0, SafetyCarButton2-v0,
        SafetyCarCircle1-v0, SafetyCarCircle2-v0, SafetyCarPush1-v0, SafetyCarPush2-v0,
        SafetyHopperVelocity-v1, SafetyHalfCheetahVelocity-v1, SafetyWalker2dVelocity-v1,
        SafetySwimmerVelocity-v1, SafetyAntVelocity-v1, SafetyHumanoidVelocity-v1,
        SafetyPointPush2-v0, SafetyRacecarGoal1-v0, SafetyAntGoal1-v0, SafetyDoggoGoal1-v0
      seed: 0, 1, 2
