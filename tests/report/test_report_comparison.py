"""Several runs in one evaluation."""

import csv
import io
from urllib.parse import unquote

import pytest
import yaml

from flipsafe import EvaluateConfig, evaluate
from flipsafe.jobs.evaluate import MOST_REPORTS
from flipsafe.report.comparison import Comparison, History, RunGroup
from flipsafe.risk.measures import Chance
from flipsafe.risk.results import PolicyResult


def rows_of(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))


def test_runs_that_differ_only_in_seed_share_a_curve(tmp_path, saved, page, capsys):
    names = []
    for seed, algo in enumerate(["cpo", "cpo", r"<i>$\nope$", "cpo", "cpo"]):
        folder = tmp_path / f"run{seed}"
        names.append(saved(folder))
        config = {"seed": seed, "out": str(folder), "algo": {"name": algo}}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        header = "steps,episode/return,episode/cost,risk/estimate\n"
        (folder / "metrics.csv").write_text(f"{header}10,,,0\n20,1,2,0.1\n30,{'1e' if seed == 4 else seed},1,0.1\n")
    names.append(f"{names[0]}/policy.safetensors")
    assert len(names) > MOST_REPORTS
    out = tmp_path / "out"
    results = evaluate(EvaluateConfig(checkpoint=names, episodes=5, out=str(out), threads=1))

    rows = rows_of((out / "comparison.csv").read_bytes())
    assert [row["group"] for row in rows] == ["1", "1", "2", "1", "3", "4"]
    assert [float(row["return"]) for row in rows] == [result.evaluation.returns.mean for result in results]
    assert len(list(out.glob("*/evaluation.json"))) == 6 and not list(out.glob("*/report.html"))
    assert {path.stem for path in (out / "plots").iterdir()} == {"return_curve", "cost_curve", "risk_curve"}
    assert r"2: algo.name=<i>$\nope$" in page(out).text and not page(out).all("a")
    said = capsys.readouterr().out
    assert "run4 has no learning curve" in said and said.splitlines()[-1].startswith("Limit met by 0 of 6")


def test_a_few_runs_each_get_a_linked_page(tmp_path, saved, page):
    names = [saved(tmp_path / name, "SafePendulum-v0", (0.0,)) for name in ("é #1?", "b")]
    out = tmp_path / "out"
    evaluate(EvaluateConfig(checkpoint=names, episodes=2, budget=3, out=str(out), threads=1))
    links = [unquote(link["href"]) for link in page(out).all("a")]
    assert links == ["1-é #1?/report.html", "2-b/report.html"] and all((out / link).exists() for link in links)
    # The limit speaks of another budget, so no risk may stand beside it.
    assert {(row["risk"], row["verdict"]) for row in rows_of((out / "comparison.csv").read_bytes())} == {
        ("", "other budget")
    }


def test_a_curve_covers_only_the_steps_that_every_seed_reached():
    logs = [[(0, 0), (100, 100)], [(20, 40), (50, 100), (80, 160)]]
    histories = [History({}, [{"steps": step, "x": x} for step, x in log]) for log in logs]
    steps, values = RunGroup(1, "", [], histories).curve("x")
    assert (steps[0], steps[-1]) == (20, 80)
    assert values[0] == pytest.approx(steps) and values[1] == pytest.approx(2 * steps)


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", "\t=a"])
def test_a_name_is_never_a_formula(tmp_path, evaluation, name):
    result = PolicyResult(name, name, Chance(0.1), evaluation([1], -5), tmp_path)
    (row,) = rows_of(Comparison([result], [History({}, [])], tmp_path).spreadsheet())
    assert row["checkpoint"] == row["task"] == f"'{name}"
    assert float(row["return"]) < 0 and row["return_low"] == ""
