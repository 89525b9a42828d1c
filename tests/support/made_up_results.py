"""Results and run folders with chosen figures, made without playing an episode."""

import json
import math
from dataclasses import asdict

import numpy as np
import yaml

from flipsafe.conf.schema import EnvConfig, TrainConfig
from flipsafe.risk.certificate import Certificate
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import Chance, Cost, Extent, Window, standard_measures
from flipsafe.risk.results import Candidate, FlipResult, PolicyResult

RISK = Chance(0.1)
MEANING = "A step costs 1 if the robot is in a hazard, and otherwise 0."


def evaluation(costs, mean_return=10.0, risk=RISK, budget=None, capped=True, **more):
    """Episodes of 100 steps. Each named cost is half of the total."""
    total = np.asarray(costs, float)
    columns = {
        "return": np.random.default_rng(0).normal(mean_return, 1, len(total)),
        "length": np.full(len(total), 100),
    }
    measures = standard_measures(risk, budget)
    for measure in measures:
        cost = total if measure.part is None else total / 2
        if isinstance(measure, Chance):
            columns[measure.column] = (cost > measure.budget).astype(float)
        elif isinstance(measure, Window):
            columns[measure.column] = measure.horizon * (cost > 0.0)
            columns[measure.exposure_column] = np.full(len(cost), 100.0)
        else:
            columns[measure.column] = cost if isinstance(measure, Cost) else np.minimum(cost / 2, 50)
    extent = Extent(100, max(100, total.max()) if capped else math.inf)
    return Evaluation(columns, measures, "native" if capped else "gym", extent=extent, **more)


def policy(out, costs, mean_return=10.0, risk=RISK, name="runs/a", task="SafetyPointGoal1-v0", **more):
    played = evaluation(costs, mean_return, risk, **more)
    return PolicyResult(name, task, risk, played, out, cost_meaning=MEANING)


def flip(out, shares, risk=RISK, weights=None, name="levels/0", capped=True):
    """A candidate for each share of episodes that cost 7. With `weights`, a mixture that is proved within `risk`."""
    rng = np.random.default_rng(0)
    candidates = [
        Candidate(f"{name}{i}", share, evaluation(7 * (rng.random(400) < share), 20 * share**0.5, risk, capped=capped))
        for i, share in enumerate(shares)
    ]
    result = FlipResult("SafetyPointGoal1-v0", risk, "episode", candidates, out, cost_meaning=MEANING)
    if weights:
        bounds = {own.column: 0.987 * own.limit if capped else math.inf for own in risk.constraints()}
        result.certificate = Certificate(weights, capped, list(bounds.values()), 2000)
        costs = 7 * (np.arange(500) % 11 == 0)
        result.validation = policy(out, costs, 5.5, risk, capped=capped, proved=bounds if capped else {})
    return result


def run_folder(folder, returns=10.0, cost=20.0, seed=0, task="SafetyPointGoal1-v0", risk=None, rows=3, **settings):
    """A finished training whose evaluation has these means. `settings` use `__` for the dot of a key."""
    risk = risk or Cost()
    config = asdict(TrainConfig(env=EnvConfig(task, "native"), seed=seed, out=str(folder), risk=risk, steps=10**6))
    for key, value in settings.items():
        group, _, leaf = key.rpartition("__")
        (config[group] if group else config)[leaf] = value
    result = policy(folder, np.full(200, cost), risk=risk, task=task)
    result.evaluation.columns["return"] += returns - result.evaluation.columns["return"].mean()
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))
    (folder / "evaluation.json").write_text(json.dumps(result.summary()))
    (folder / "finished.json").write_text(json.dumps({"steps": config["steps"], "warning": ""}))
    done = np.arange(1, rows + 1) / rows
    lines = [f"{x * config['steps']:.0f},{returns * x**0.3},{cost * (2 - x)},{0.1 / x}\n" for x in done]
    (folder / "metrics.csv").write_text("steps,episode/return,episode/cost,risk/estimate\n" + "".join(lines))
    return folder
