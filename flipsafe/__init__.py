"""Safe reinforcement learning with the risk proved by a confidence bound."""
