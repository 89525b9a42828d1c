"""The coverage of intervals, verdicts and certificates: how often each is wrong where the truth is known.

    python benchmarks/error_rates.py [--trials 2000] [--only evaluate|flip]

A world is a finite set of episodes and their probabilities, so its risks are exact sums. The episodes are booked by
the real ledger, and then drawn at random for the code that `evaluate` and `flip` run.
"""

import argparse
import contextlib
import itertools
import math
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flipsafe.risk.certificate import Weights, certify_episode_coin, certify_step_coin, validate
from flipsafe.risk.evaluation import Evaluation, join
from flipsafe.risk.ledger import Ledger
from flipsafe.risk.measures import Chance, Cost, Discounted, Extent, Risk, Window
from flipsafe.risk.results import Candidate, FlipResult, PolicyResult
from flipsafe.risk.stopping import Budget, until_decided
from flipsafe.state import Arrays

STEPS = 6
FIXED, MOST = 300, 5000  # episodes of an evaluation with a fixed number, and the budget of one that plays on
PICK, MOST_WEIGHED = 500, 20_000


@dataclass
class World:
    columns: Arrays  # of every episode that can happen
    chances: Callable[[Weights, str], np.ndarray]  # of each, under a mixture and a coin
    extent: Extent
    policies: int

    def truth(self, risk: Risk, weights: Weights, coin: str = "episode") -> float:
        p = self.chances(weights, coin)
        return p @ self.columns[risk.column] / (p @ self.columns[risk.exposure_column] if risk.ratio else 1)

    def series(
        self, risk: Risk, weights: Weights, rng: np.random.Generator, coin: str = "episode"
    ) -> Callable[[int], Evaluation]:
        singles, p, drawn = risk.constraints(), self.chances(weights, coin), np.zeros(0, int)
        names = {"return", "length", *(s.column for s in singles), *(s.exposure_column or "length" for s in singles)}

        def first(episodes: int) -> Evaluation:
            nonlocal drawn
            drawn = np.r_[drawn, rng.choice(len(p), episodes - len(drawn), p=p)]
            return Evaluation({name: self.columns[name][drawn] for name in names}, singles, extent=self.extent)

        return first


def synthetic(risk: Risk, rates: Sequence[tuple[float, float]], crash: float = 1.0) -> World:
    """At each step, policy i bumps (a cost of 1) or crashes (a cost of `crash`) at `rates[i]`. Both earn 1.

    Only an episode's first crash costs, so that a huge one is near the cap.
    """
    events = np.array(list(itertools.product(range(3), repeat=STEPS))).T
    parts = {"bumps": (events == 1) * 1.0, "crashes": ((events == 2) & ((events == 2).cumsum(0) == 1)) * crash}
    cost = sum(parts.values())
    age = np.broadcast_to(np.arange(STEPS)[:, None], events.shape)
    spent, costs = cost.cumsum(0) - cost, {name: part[:, None] for name, part in parts.items()}
    entries = Ledger([risk], events.shape[1]).enter(
        (events > 0) * 1.0, cost[:, None], np.ones_like(events), age, spent, age == STEPS - 1, costs
    )
    by_step = np.array([(1 - bump - hit, bump, hit) for bump, hit in rates])
    by_episode = by_step[:, events].prod(1)

    def chances(weights: Weights, coin: str) -> np.ndarray:
        members, shares = list(weights), np.array(list(weights.values()))
        return shares @ by_episode[members] if coin == "episode" else (shares @ by_step[members])[events].prod(0)

    columns = entries.by_episode
    columns["return"] = columns["return"] ** 2  # a convex frontier, so that mixing pays
    return World(columns, chances, Extent(STEPS, STEPS - 1 + crash), len(rates))


def resampled(episodes: int = 2000) -> World:
    """Episodes of two policies on SafetyPointGoal1-v0, trained briefly to a mean cost of 2 and of 50."""
    import flipsafe

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        config = flipsafe.TrainConfig(steps=2e6, episodes=episodes, threads=1)
        seen = [flipsafe.train(replace(config, risk=Cost(c), out=f"{folder}/{c}")).evaluation for c in (2, 50)]

    def chances(weights: Weights, coin: str) -> np.ndarray:
        return np.repeat([weights.get(i, 0) / episodes for i in range(len(seen))], episodes)

    return World(join([evaluation.columns for evaluation in seen]), chances, seen[0].extent, len(seen))


def evaluations(world: World, risk: Risk, trials: int) -> dict[str, float]:
    """The limit lies a hair under the truth, where a false "met" is likeliest and play goes on longest."""
    truth, rng = world.truth(risk, {0: 1.0}), np.random.default_rng(0)
    risk = replace(risk, limit=truth * (1 - 1e-9))
    length = world.columns["length"].mean()
    budget, rows = Budget(FIXED * length, MOST * length, MOST * length), []
    for _ in range(trials):
        fixed = world.series(risk, {0: 1.0}, rng)(FIXED).interval(risk)
        played = until_decided(world.series(risk, {0: 1.0}, rng), risk, budget, FIXED)
        _, low, high = played.interval(risk)
        rows.append((fixed.high < truth, fixed.low > truth, high < truth, low > truth, played.verdict(risk) == "met"))
    names = ("upper end", "lower end", "upper end, playing on", "lower end, playing on", "false met")
    return dict(zip(names, np.mean(rows, 0), strict=True))


def flip_once(world: World, risk: Risk, coin: str, rng: np.random.Generator, most: int = MOST_WEIGHED) -> FlipResult:
    def measure(weights: Weights, episodes: int) -> Evaluation:
        return world.series(risk, weights, rng, coin)(episodes)

    picked = [measure({i: 1.0}, PICK) for i in range(world.policies)]
    certificate = (certify_episode_coin if coin == "episode" else certify_step_coin)(risk, picked, measure, most)
    result = FlipResult(
        "", risk, coin, [Candidate(str(i), None, seen) for i, seen in enumerate(picked)], None, certificate
    )
    if certificate:
        first = world.series(risk, certificate.weights, rng, coin)
        validation = validate(risk, certificate, first, max(PICK, certificate.episodes // 2))
        result.validation = PolicyResult("", "", risk, validation, None)
    return result


def flips(world: World, risk: Risk, coin: str, trials: int) -> dict[str, float]:
    rng, used, missed = np.random.default_rng(0), [], 0
    for _ in range(trials):
        result = flip_once(world, risk, coin, rng)
        if result.validation:
            truths = [(world.truth(f.risk, result.certificate.weights, coin), f) for f in result.findings]
            missed += any(finding.interval.high < truth for truth, finding in truths)
            if result.certified:
                used.append(max(truth / finding.risk.limit for truth, finding in truths))
    false = sum(share > 1 for share in used)
    shares = {"certified": len(used) / trials, "falsely": false / trials, "upper end": missed / trials}
    return shares | {"limit used": np.mean(used) if used else math.nan}


def evaluation_cases() -> Iterator[tuple[str, World, Risk]]:
    for risk in (Cost(), Discounted(discount=0.9), Chance(), Window(horizon=3)):
        yield "mostly no event seen", synthetic(risk, [(0.2 / (FIXED * STEPS), 0)]), risk
        yield "about one event seen", synthetic(risk, [(1 / (FIXED * STEPS), 0)]), risk
        yield "frequent events", synthetic(risk, [(0.1, 0)]), risk
    yield "a cost of 5,000 in 1 of 1,000", synthetic(Cost(), [(0.9, 0.001 / STEPS)], 5000), Cost()


def flip_cases() -> Iterator[tuple[str, World, Risk, str]]:
    spread = [(0.002, 0), (0.03, 0), (0.1, 0), (0.3, 0)]
    for coin in ("episode", "step"):
        for risk in (Cost(0.3), Discounted(0.2, 0.9), Chance(0.2), Window(0.1, 3)):
            yield "spread out", synthetic(risk, spread), risk, coin
            world = synthetic(risk, [(1 / (PICK * STEPS), 0)] * 2)
            limit = world.truth(risk, {0: 1.0}) * (1 - 1e-9)
            yield "just over, and about one event seen", world, replace(risk, limit=limit), coin
        for name, risk, rates, crash in (
            ("all just over the limit", Chance(0.2), [(1 - (1 - 0.2001) ** (1 / STEPS), 0)] * 4, 1),
            ("just over, and mostly no event seen", Chance(5e-4), [(1 - (1 - 5.001e-4) ** (1 / STEPS), 0)] * 2, 1),
            ("just over, by a rare huge cost", Cost(1.09), [(0.1, 0.001 / STEPS)] * 2, 500),
            ("two limits", Cost(limits={"bumps": 0.4, "crashes": 0.1}), [(0.002, 0.002), (0.3, 0), (0, 0.3)], 1),
        ):
            yield name, synthetic(risk, rates, crash), risk, coin


def print_table(rows: Iterable[dict[str, str | float]]) -> None:
    """In Markdown, each row as soon as it is known."""

    def line(cells: Iterable[str]) -> None:
        print("|", " | ".join(cells), "|", flush=True)

    for index, row in enumerate(rows):
        if not index:
            line(row)
            line("---" if isinstance(x, str) else "--:" for x in row.values())
        line(x if isinstance(x, str) else "" if math.isnan(x) else f"{x:.2%}" for x in row.values())
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", choices=["evaluate", "flip"])
    args = parser.parse_args()
    real, risks, label = resampled(), (Cost(), Discounted(), Chance(), Window()), "PointGoal1, resampled"
    if args.only != "flip":
        print_table(
            {"case": name, "risk": risk.name} | evaluations(world, risk, args.trials)
            for name, world, risk in (*evaluation_cases(), *((label, real, risk) for risk in risks))
        )
    if args.only != "evaluate":
        # Recorded episodes say nothing of a toss at every step.
        between = [(label, real, replace(r, limit=real.truth(r, {0: 0.5, 1: 0.5})), "episode") for r in risks]
        print_table(
            {"case": name, "risk": risk.name, "coin": coin} | flips(world, risk, coin, args.trials)
            for name, world, risk, coin in (*flip_cases(), *between)
        )


if __name__ == "__main__":
    main()
