"""Playing a task: the rollout, the trainer and the evaluator."""
