"""CPU seconds of each tabular solver at 100 and 100,000 states: python benchmarks/tabular.py [states ...]"""

import math
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from flipsafe.algos import tabular as tb


def chain(states):
    """One action pays damage to advance. The other wanders, and is hurt at the start. k* rises to S."""
    s = np.arange(states)[:, None]
    return tb.MDP(
        states,
        2,
        state=s,
        action=[0, 0, 1, 1],
        next_state=(s + np.array([1, 0, 1, -1])).clip(0, states - 1),
        probability=0.5,
        reward=[1, 0, 0, 0],
        damage=np.array([True, False, False, False]) | (s == 0) & np.array([False, False, False, True]),
        terminal=[states - 1],
    )


def ring(states):
    """A loop with one damaging step and no exit: every budget is infinite."""
    s = np.arange(states)[:, None]
    after = (s + np.array([1, 2])) % states
    return tb.MDP(states, 2, state=s, action=[0, 1], next_state=after, reward=[1, 0], damage=after < s)


def grid(states):
    """A slippery square with holes in 3% of its cells."""
    side = math.isqrt(states - 1) + 1
    cells = np.where(np.random.default_rng(0).random((side, side)) < 0.03, "O", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    return tb.grid(["".join(row) for row in cells])


def random(states):
    """Four actions, each with three random successors. A fifth of the outcomes do damage."""
    rng, shape = np.random.default_rng(0), (states, 4, 3)
    return tb.MDP(
        states,
        4,
        state=np.arange(states)[:, None, None],
        action=np.arange(4)[:, None],
        next_state=rng.integers(states, size=shape),
        probability=1 / 3,
        reward=rng.random(shape),
        damage=rng.random(shape) < 0.2,
    )


SOLVERS = {
    "unsafe_pairs": tb.unsafe_pairs,
    "minimal_budget": tb.minimal_budget,
    "budget_iteration": tb.budget_iteration,
    "solve, budget 1": lambda mdp: tb.solve(mdp, budget=1),
    "expectation_lp, limit 10": lambda mdp: tb.expectation_lp(mdp, 10),
    "build_kernel, 1,000 a pair": lambda mdp: tb.build_kernel(mdp, 1000),
    "learn_barrier, up to 1M samples": lambda mdp: tb.learn_barrier(mdp, 10**6),
    "assured_q_generative, up to 1M samples": lambda mdp: tb.assured_q_generative(mdp, 10**6),
    "assured_q_episodic, budget 20, 1,000 episodes": lambda mdp: tb.assured_q_episodic(mdp, 1000, budget=20),
}


def seconds(solver, mdp):
    if solver is tb.budget_iteration and mdp.states > 1000:
        return "skipped"  # quadratic on the chain, cubic on the ring
    began = time.process_time()
    solver(mdp)
    return f"{time.process_time() - began:.4f}"


def main(sizes):
    for solver in SOLVERS.values():
        solver(grid(16))  # compiles
    makers = (chain, ring, grid, random)
    print("| Solver | States |", " | ".join(make.__name__ for make in makers), "|")
    print("|---" * (2 + len(makers)) + "|")
    for states in sizes:
        mdps = [make(states) for make in makers]
        for name, solver in SOLVERS.items():
            print(f"| {name} | {states:,} |", " | ".join(seconds(solver, m) for m in mdps), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main([int(size) for size in sys.argv[1:]] or [100, 100_000])
