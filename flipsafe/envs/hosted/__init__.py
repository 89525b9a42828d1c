"""Runs ordinary, one-at-a-time environments as a `VecEnv`, in this process or in workers."""
