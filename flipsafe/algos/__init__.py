"""The algorithms: a file for each, with its settings. Importing them needs no torch."""

from flipsafe.algos.settings import ALGORITHMS, CPO, PCPO, AlgoConfig, Assured, Fixed, PPOLag

__all__ = ["ALGORITHMS", "CPO", "PCPO", "AlgoConfig", "Assured", "Fixed", "PPOLag"]
