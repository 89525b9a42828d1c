"""Batched tasks behind one interface, `VecEnv`."""
