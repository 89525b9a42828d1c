"""Typed configs, and their place in Hydra."""
