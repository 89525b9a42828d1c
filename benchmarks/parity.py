"""The parity tables of docs/parity.md: every native task against the official package.

python benchmarks/parity.py [--episodes 12] [--layouts 1000] [--seed 0] [--policies DIR] [ID ...]
"""

import argparse
from pathlib import Path

from flipsafe.envs.parity import IDS, Means, ParityResult, Steps, check
from flipsafe.jobs.parity import driver_of
from flipsafe.storage.checkpoint import Checkpoint

HEADER = (
    "Task",
    "Free steps: count, largest error",
    "Contact steps: count, median, 90%",
    "Costs that differ",
    "Starts, p",
    "Return",
    "Cost",
    "Verdict",
)
# These fall over within a second under the scripted driver, so their episodes are cheap.
SHORT = ("AntVelocity", "Hopper", "Humanoid", "Walker2d")


def errors(steps: Steps | None, quantiles: slice) -> str:
    if steps is None:
        return "0"
    worst = map(max, steps.obs[quantiles], steps.reward[quantiles])
    return ", ".join([str(steps.count), *(f"{error:.0e}" for error in worst)])


def means(total: Means) -> str:
    return f"{total.native:.1f} / {total.official:.1f} ± {total.error:.2g}"


def row(result: ParityResult) -> tuple[str, ...]:
    return (
        result.env_id.removeprefix("Safety").partition("-")[0],
        errors(result.free, slice(2, 3)),
        errors(result.contact, slice(2)),
        str(sum(steps.cost_flips for steps in (result.free, result.contact) if steps)),
        f"{result.start_p_value:.2f}",
        means(result.returns),
        means(result.costs),
        "pass" if result.succeeded else f"FAIL: {', '.join(result.failures)}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--episodes", type=int, default=12)
    parser.add_argument("--layouts", type=int, default=1000, help="official ones; a fifth for Button1 and Button2")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--policies", type=Path, help="a folder that benchmarks/policies.py filled")
    args = parser.parse_args()
    print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|")
    passed = True
    for id in args.ids:
        episodes = args.episodes * (8 if any(name in id for name in SHORT) else 1)
        driver = driver_of(Checkpoint.load(args.policies / id)) if args.policies else None
        # Tasks that shared a seed would share their layouts, and so their sampling errors.
        result = check(id, episodes, args.seed + (IDS.index(id) if driver else 0), driver=driver, layouts=args.layouts)
        passed &= result.succeeded
        print("|", " | ".join(row(result)), "|", flush=True)
    raise SystemExit(not passed)
