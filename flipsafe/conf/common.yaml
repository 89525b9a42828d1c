# Jobs keep their own folders, so Hydra writes no output folder and no log file.
defaults:
  - _self_

hydra:
  run:
    dir: .
  sweep:
    dir: runs/.hydra/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .
  output_subdir: null
  job:
    chdir: false
  help:
    template: |
      ${hydra.help.header}
      Set any key as key=value. A null is chosen for the task.

      $CONFIG
      --cfg job prints the config, -m sweeps (seed=0,1,2), --hydra-help lists Hydra's other flags.
