from flipsafe.runner.learner import build_algorithm as build_algorithm
