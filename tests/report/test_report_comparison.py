"""Several runs in one evaluation."""

import csv
from dataclasses import replace
from urllib.parse import unquote

import made_up_results as made_up
import numpy as np
import pytest

from flipsafe import EvaluateConfig, FlipsafeError, evaluate
from flipsafe.jobs.evaluate import MOST_REPORTS
from flipsafe.report.compare.groups import RunGroup
from flipsafe.report.compare.runs import History, Run
from flipsafe.report.publish import publish_comparison
from flipsafe.risk.measures import Chance, Cost


def rows_in(folder):
    with (folder / "comparison.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_runs_that_differ_only_in_seed_share_a_curve(tmp_path, saved, page, capsys):
    names = []
    for seed, algo in enumerate(["cpo", "cpo", r"<i>$\nope$", "cpo", "cpo"]):
        settings = {"seed": seed, "task": "Planning2D-v0", "risk": Chance(0.1), "algo__name": algo}
        folder = made_up.run_folder(tmp_path / f"run{seed}", **settings)
        names.append(saved(folder))
    (folder / "metrics.csv").write_text("steps,episode/return\n10,1e\n20,1\n")
    names.append(f"{names[0]}/policy.safetensors")
    assert len(names) > MOST_REPORTS
    out = tmp_path / "out"
    results = evaluate(EvaluateConfig(checkpoint=names, episodes=5, out=str(out), threads=1))

    rows = rows_in(out)
    assert [row["group"] for row in rows] == ["1", "1", "2", "1", "1", "3"]
    assert [float(row["return"]) for row in rows] == [result.evaluation.returns.mean for result in results]
    assert len(list(out.glob("*/evaluation.json"))) == 6 and not list(out.glob("*/report.html"))
    assert {path.stem for path in (out / "plots").iterdir()} == {"return_curve", "cost_curve", "risk_curve"}
    assert r"<i>$\nope$ group 2" in page(out).text and not page(out).all("i")
    assert "run4 has no learning curve" in capsys.readouterr().out and (out / "table.tex").exists()


def test_a_few_runs_each_get_a_linked_page_and_the_budget_asked_for(tmp_path, saved, page):
    names = [saved(tmp_path / name, "SafePendulum-v0", (0.0,)) for name in ("é #1?", "b")]
    out = tmp_path / "out"
    evaluate(EvaluateConfig(checkpoint=names, episodes=2, budget=0.5, out=str(out), threads=1))
    links = [unquote(link["href"]) for link in page(out).all("a")]
    assert links == ["1-é #1?/report.html", "2-b/report.html"] and all((out / link).exists() for link in links)
    # The limit speaks of another budget, so no risk may stand beside it.
    found = {(row["risk"], row["limit"], row["verdict"], row["budget"], row["violation"]) for row in rows_in(out)}
    assert found == {("", "0.1", "other budget", "0.5", "1.0")}
    assert "P(episode cost > 0.5)" in page(out).text and "100% 15.8% to 100%" in page(out).text


def test_a_comparison_csv_from_elsewhere_is_never_overwritten(tmp_path, saved):
    (tmp_path / "comparison.csv").write_text("mine")
    with pytest.raises(FlipsafeError, match=r"comparison\.csv"):
        evaluate(EvaluateConfig(checkpoint=[saved(tmp_path / "a")] * 2, episodes=2, out=str(tmp_path)))
    assert (tmp_path / "comparison.csv").read_text() == "mine"


def test_undecided_policies_are_not_counted_as_failed(tmp_path, page, capsys):
    results = [made_up.policy(tmp_path / name, np.arange(40) < 3, name=name) for name in "abcd"]
    results[1].shielded = True
    publish_comparison(results, tmp_path)
    assert page(tmp_path).text.startswith("Undecided for all 4 policies The measured risk is within the limit for 4")
    assert page(tmp_path).text.count("shielded") == 1 and "b (shielded)" in capsys.readouterr().out

    results[2:] = made_up.policy(tmp_path, np.zeros(99), name="c"), made_up.policy(tmp_path, np.ones(99), name="d")
    publish_comparison(results, tmp_path)
    assert page(tmp_path).text.startswith("Of 4 policies, 1 met, 2 undecided, 1 NOT met")
    assert [row["verdict"] for row in rows_in(tmp_path)] == ["not shown", "not shown", "met", "NOT met"]


def test_of_several_limits_the_spreadsheet_has_the_tightest(tmp_path):
    publish_comparison([made_up.policy(tmp_path, [8] * 9, risk=Cost(limits={"hazards": 9, "vases": 3}))], tmp_path)
    (row,) = rows_in(tmp_path)
    assert (row["measure"], row["risk"], row["limit"]) == ("mean episode cost for vases", "4.0", "3.0")


def test_a_curve_covers_only_the_steps_that_every_seed_reached(tmp_path):
    run = Run.of("a", made_up.policy(tmp_path, [0]).summary(), History({}, {}))
    logs = [[(0, 100), (0, 100)], [(20, 50, 80), (40, 100, 160)]]
    steps, values = RunGroup("", [replace(run, curves={"x": np.array(log)}) for log in logs]).curve("x")
    assert (steps[0], steps[-1]) == (20, 80)
    assert values[0] == pytest.approx(steps) and values[1] == pytest.approx(2 * steps)


def test_a_name_is_never_a_formula(tmp_path):
    names = ["=1+1", "+a", "-a", "@a", "\t=a"]
    publish_comparison([made_up.policy(tmp_path, [1], -5, name=name, task=name) for name in names], tmp_path)
    for name, row in zip(names, rows_in(tmp_path), strict=True):
        assert row["checkpoint"] == row["task"] == f"'{name}"
        assert float(row["return"]) < 0 and row["return_low"] == ""
