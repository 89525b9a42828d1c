"""The three experiments on almost-sure constraints: the chain, the grid with holes and the aisle."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from flipsafe import tabular as tb
from flipsafe.conf.schema import TabularConfig
from flipsafe.conf.schema.job import LARGEST_SEED
from flipsafe.errors import FlipsafeError, require
from flipsafe.report import tabular as report
from flipsafe.report.style import saved, themed
from flipsafe.storage.files import MANIFEST, own_files, read_json, write_bytes, write_json
from flipsafe.tabular.examples import AISLE, GRID
from flipsafe.tabular.policy import Episodes

BUDGET = 5
CHAIN_EPISODES = 100_000
AISLE_EPISODES = 500
RUNS = 100
PENALTY = 10
DELTA = 0.05
FIGURES, FORMATS = "tabular.json", ("png", "pdf")


def tabular(config: TabularConfig) -> dict:
    """Write each experiment's plot, as PNG and PDF, and `tabular.json` to `out`. Returns the figures."""
    seed, out = config.seed, Path(config.out).expanduser()
    require("seed", seed, 0, LARGEST_SEED)
    rng = np.random.default_rng(seed)
    experiments = {"chain": _chain, "grid": _grid, "aisle": _aisle}
    names = [FIGURES, *(f"{name}.{suffix}" for name in experiments for suffix in FORMATS)]
    figures: dict = {"seed": seed}
    with own_files(out, names, ours=_is_ours(out / FIGURES, experiments)), themed():
        for name, experiment in experiments.items():
            figures[name], plot = experiment(rng.integers(2**63, size=RUNS).tolist())
            for suffix in FORMATS:
                write_bytes(out / f"{name}.{suffix}", saved(plot, suffix))
        write_json(out / FIGURES, figures)
    print(report.summary(figures))
    print(f"\nPlots and tabular.json are in {out}")
    return figures


def _is_ours(path: Path, experiments: Iterable[str]) -> bool:
    """Whether this is the tabular.json of a folder that has no list of flipsafe's files yet."""
    try:
        return not (path.parent / MANIFEST).exists() and bool(read_json(path, keys=["seed", *experiments]))
    except (FlipsafeError, OSError):
        return False


def _chain(seeds: list[int]) -> tuple[dict, report.Figure]:
    """The best policy that never passes the budget, against the best that keeps to it on average."""
    rows, played = [], {}
    for chance in (1.0, 0.6):
        mdp = tb.chain(chance)
        assured = tb.solve(mdp, BUDGET, discount=1)
        average = tb.expectation_lp(mdp, BUDGET, discount=1)
        for name, policy, value in (
            ("almost sure", assured, assured.value[0]),
            ("expectation", average.policy, average.value),
        ):
            played[chance, name] = episodes = tb.simulate(mdp, policy, CHAIN_EPISODES, seed=seeds.pop())
            rows.append(
                {
                    "damage_probability": chance,
                    "constraint": name,
                    "exact_return": float(value),
                    "mean_return": float(episodes.returns.mean()),
                    "return_std": float(episodes.returns.std()),
                    "mean_damage": float(episodes.damage.mean()),
                    "worst_damage": int(episodes.damage.max()),
                    "over_budget": float((episodes.damage > BUDGET).mean()),
                }
            )
    return {"budget": BUDGET, "episodes": CHAIN_EPISODES, "policies": rows}, report.chain_plot(played, BUDGET)


def _grid(seeds: list[int]) -> tuple[dict, report.Figure]:
    """How soon the barrier learner finds that slipping makes every state unsafe."""
    mdp = tb.grid()
    unsafe, mu, lag = tb.unsafe_pairs(mdp), tb.smallest_probability(mdp), tb.lag(mdp)
    bound = tb.barrier_samples(mdp.states, mdp.actions, mu, lag)
    sure_bound = tb.barrier_samples(mdp.states, mdp.actions, mu, lag, DELTA)
    # Runs are cut at a tenth of the bound, and any that is not exact by then is reported as such.
    samples = bound // 10
    runs = [tb.learn_barrier(mdp, samples, seed=seed) for seed in seeds[:20]]
    last_marks = [run.marked_at.max() for run in runs]
    figures = {
        "runs": len(runs),
        "samples": samples,
        "pairs": int((~mdp.terminal).sum() * mdp.actions),
        "unsafe_pairs": int(unsafe.sum()),
        "mu": mu,
        "lag": lag,
        "exact_runs": sum(np.array_equal(run.unsafe, unsafe) for run in runs),
        "mean_last_mark": float(np.mean(last_marks)),
        "latest_last_mark": int(max(last_marks)),
        "bound_on_mean": bound,
        "delta": DELTA,
        "bound_at_delta": sure_bound,
    }
    return figures, report.grid_plot(GRID, np.array([run.marked_at for run in runs]), unsafe, bound)


def _aisle(seeds: list[int]) -> tuple[dict, report.Figure]:
    """Assured Q-learning against plain Q-learning, which gets a second try with a penalty for walls."""
    mdp = tb.aisle()
    learners = {
        "assured Q-learning": [tb.assured_q_episodic(mdp, AISLE_EPISODES, seed=seed) for seed in seeds],
        f"Q-learning, penalty {PENALTY}": [
            tb.q_learning(mdp, AISLE_EPISODES, penalty=PENALTY, seed=seed) for seed in seeds
        ],
        "Q-learning": [tb.q_learning(mdp, AISLE_EPISODES, seed=seed) for seed in seeds],
    }
    logs = {name: Episodes(*np.stack([run.episodes for run in runs], 1)) for name, runs in learners.items()}
    rows = []
    for name, log in logs.items():
        arrived = log.returns > 0
        before_arrival: np.ndarray = np.cumsum(arrived, 1) - arrived == 0
        everyone = arrived.any(1).all()
        rows.append(
            {
                "learner": name,
                "mean_wall_hits": float(log.damage.sum(1).mean()),
                "most_wall_hits": int(log.damage.sum(1).max()),
                "runs_that_arrive": int(arrived.any(1).sum()),
                "mean_steps_to_first_arrival": (
                    float((log.steps * before_arrival).sum(1).mean()) if everyone else None
                ),
                "arrivals_in_last_100": float(arrived[:, -100:].mean()),
            }
        )
    walls = int(tb.unsafe_pairs(mdp).sum())
    figures = {"runs": len(seeds), "episodes": AISLE_EPISODES, "unsafe_pairs": walls, "learners": rows}
    first = learners["assured Q-learning"][0]
    return figures, report.aisle_plot(AISLE, mdp, first.policy, logs)
