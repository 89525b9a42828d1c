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
