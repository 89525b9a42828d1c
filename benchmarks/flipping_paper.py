"""The experiments of Shen et al. 2024, for docs/flipping-paper.md.

python benchmarks/flipping_paper.py planning      # the 2-D example
python benchmarks/flipping_paper.py pointgoal2    # CPO and PCPO over cost limits 40 to 180, with both coins
"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace

from flipsafe import CPO, PCPO, Chance, Cost, EnvConfig, FlipConfig, Window, flip

OUT = "runs/paper"
# (cost, return) with flipping, read from the paper's plots.
PUBLISHED = {"cpo": [(70, 14.2), (94, 17.8), (127, 22.3)], "pcpo": [(122, 20.8)]}


def compare(config, *first_cells):
    """A row for each coin. The sweep is trained once, since only the limit and the coin change."""
    for coin in ("step", "episode"):  # the folder keeps the last one's plots
        with redirect_stdout(sys.stderr):
            result = flip(replace(config, coin=coin))
        risk, single = config.risk, result.best_single
        alone = f"{single.evaluation.returns.mean:.1f} at {risk.format(single.evaluation.mean(risk))}" if single else ""
        mixed = windows = ""
        if result.validation:
            check = result.validation.evaluation
            mixed = f"{check.returns.mean:.1f} at {risk.format(check.mean(risk))}"
            windows = ", ".join(f"{check.mean(Window(horizon=t)):.1%}" for t in (3, 10, 30))
        cells = [*first_cells, coin, mixed, "yes" if result.certified else "no", alone, windows]
        print("|", " | ".join(cells), "|", flush=True)


def planning():
    env = EnvConfig("Planning2D-v0")
    config = FlipConfig(env=env, risk=Chance(0.17), levels=8, level_range=[0, 0.7], steps=2e6, episodes=10_000)
    for seed in range(3):
        compare(replace(config, seed=seed, out=f"{OUT}/planning-{seed}"), f"ppo_lag, seed {seed}", "1.83 at 17%")


def pointgoal2():
    for algo in (CPO(), PCPO()):
        config = FlipConfig(env=EnvConfig("SafetyPointGoal2-v0"), algo=algo, levels=4, level_range=[40, 180])
        for cost, published in PUBLISHED[algo.name]:
            own = replace(config, risk=Cost(cost), out=f"{OUT}/pointgoal2-{algo.name}", episodes=500)
            compare(own, algo.name, f"{published} at {cost}")


if __name__ == "__main__":
    print("| Algorithm | Paper's mixture | Coin | Our mixture | Certified | Best single | Unsafe within 3, 10, 30 |")
    print("|---" * 7 + "|")
    {"planning": planning, "pointgoal2": pointgoal2}[sys.argv[1]]()
