"""`flipsafe compare` on stored runs."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from made_up_results import run_folder
from scipy import stats

from flipsafe import EvaluateConfig, FlipsafeError, evaluate
from flipsafe.conf.schema import CompareConfig
from flipsafe.jobs.compare import compare
from flipsafe.report.compare import files
from flipsafe.report.compare.aggregate import aggregate, bootstrap
from flipsafe.report.compare.comparison import Comparison
from flipsafe.report.compare.curves import learning_curves
from flipsafe.report.compare.groups import group_runs
from flipsafe.report.compare.sweep import read_sweep
from flipsafe.risk.measures import Chance, Cost, NoRisk

V1 = Path(__file__).parents[1] / "formats" / "v1"
FIGURES = ["seeds", *(name + end for name in ("return", "cost", "risk") for end in ("", "_low", "_high"))]
ODD = "=x_1 & 50% #$^~{}\\input{no} <b>--é[*]任|\"'"


def rows_of(data):
    return list(csv.DictReader(data.decode("utf-8-sig").splitlines()))


def groups_in(root):
    return group_runs(read_sweep(root)[0])


@pytest.fixture
def no_curves(monkeypatch):
    """For tests that are not about plots, which take most of the time."""
    monkeypatch.setattr("flipsafe.report.pages.learning_curves", lambda groups: {})


def test_a_sweep_gives_means_and_intervals_over_seeds(tmp_path, page, capsys):
    rng, truth = np.random.default_rng(0), {}
    for task in ("SafetyPointGoal1-v0", "SafetyCarGoal1-v0"):
        for algo in ("ppo_lag", "cpo"):
            truth[task, algo] = own = rng.normal((20, 24), 2, (3, 2))
            for seed, figures in enumerate(own):
                run_folder(tmp_path / task / f"{algo},seed={seed}", *figures, seed, task, algo__name=algo)
    result = compare(CompareConfig(str(tmp_path)))

    rows = rows_of((tmp_path / "compare" / "summary.csv").read_bytes())
    assert list(rows[0]) == ["task", "algo.name", "risk.name", "risk.limit", "env.id", *FIGURES, "within_limit"]
    assert [(row["task"], row["algo.name"]) for row in rows] == sorted(truth)
    for row in rows:
        own = truth[row["task"], row["algo.name"]]
        for name, x in (("return", own[:, 0]), ("cost", own[:, 1]), ("risk", own[:, 1])):
            expected = x.mean(), *stats.t.interval(0.95, 2, x.mean(), stats.sem(x))
            assert [float(row[name + end]) for end in ("", "_low", "_high")] == pytest.approx(expected)
        assert (row["seeds"], row["within_limit"]) == ("3", str((own[:, 1] <= 25).sum()))
    assert len(rows_of((result.out / "aggregate.csv").read_bytes())) == 2
    assert {path.stem for path in (result.out / "plots").iterdir()} == {"return_curve", "cost_curve", "aggregate"}
    assert capsys.readouterr().out.splitlines()[-1] == result.verdict and "Across tasks" in page(result.out).text

    curves = learning_curves(result.groups)["cost_curve"]
    assert curves.captions == ["SafetyCarGoal1-v0", "SafetyPointGoal1-v0"]
    assert curves.labels == ["CPO", "PPO-Lagrangian", "limit"]
    for axes, task in zip(curves.axes, curves.captions, strict=True):
        assert axes.lines[0].get_ydata()[-1] == pytest.approx(truth[task, "cpo"][:, 1].mean())


def test_runs_without_a_result_are_listed_and_never_counted(tmp_path, page, capsys, no_curves):
    names = ["good", "running", "grown", "cut", "odd", "unset"]
    good, running, grown, cut, odd, unset = (run_folder(tmp_path / name, seed=i) for i, name in enumerate(names))
    for name in ("evaluation.json", "finished.json"):
        (running / name).unlink()
    (running / "metrics.csv").write_text("steps,episode/return\n2048,\n")
    (grown / "finished.json").write_text('{"steps": 1000}')
    (cut / "evaluation.json").write_text('{"episodes": 1')
    (odd / "evaluation.json").write_text("[]")
    (unset / "config.yaml").write_text("[")
    shutil.copytree(good, good / "earlier" / "step-1")
    shutil.copytree(good, tmp_path / "twin")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "config.yaml").write_text("mine: 1")

    result = compare(CompareConfig(str(tmp_path), str(tmp_path / "paper")))
    assert [run.name for run in result.runs] == ["good"] and set(result.left_out) == {*names[1:], "twin"}
    assert "2,048 of 1,000,000 steps" in result.left_out["running"] and "repeats good" in result.left_out["twin"]
    said, text = capsys.readouterr().out, page(result.out).text
    assert all(f"{name}: {cause}" in said and cause in text for name, cause in result.left_out.items())
    (row,) = rows_of((result.out / "summary.csv").read_bytes())
    assert (row["seeds"], row["return_low"], row["risk_high"]) == ("1", "", "")
    assert "Left out: 6 runs" in result.verdict and result.tone != "good"


def test_a_folder_with_no_result_is_refused_with_the_cause(tmp_path):
    (run_folder(tmp_path / "a") / "evaluation.json").unlink()
    for runs, cause in ((None, "runs=<folder"), (tmp_path / "no", "not a folder"), (tmp_path, "a: unfinished")):
        with pytest.raises(FlipsafeError, match=cause):
            compare(CompareConfig(runs))
    assert not (tmp_path / "compare").exists()


def test_only_its_own_files_are_replaced(tmp_path, no_curves):
    run, mine = run_folder(tmp_path / "runs" / "a"), tmp_path / "paper" / "table.tex"
    mine.parent.mkdir()
    mine.write_text("mine")
    config = CompareConfig(str(run.parent), str(mine.parent))
    with pytest.raises(FlipsafeError, match=r"table\.tex"):
        compare(config)
    assert [path.read_text() for path in mine.parent.iterdir()] == ["mine"]

    mine.unlink()
    compare(config)
    mine.write_text("edited")
    run_folder(run.parent / "b", seed=1)
    compare(config)
    assert rows_of((mine.parent / "summary.csv").read_bytes())[0]["seeds"] == "2"
    assert [path.read_text() for path in mine.parent.glob("earlier/*/*")] == ["edited"]


def test_folders_of_version_1_give_their_figures_but_no_verdict(tmp_path, no_curves):
    result = compare(CompareConfig(str(V1), str(tmp_path)))
    stored = json.loads((V1 / "flip" / "evaluation.json").read_text())
    (row,) = rows_of((tmp_path / "summary.csv").read_bytes())
    assert (row["task"], row["risk.limit"], row["within_limit"]) == ("Planning2D-v0", "0.2", "1")
    assert (float(row["return"]), float(row["risk"])) == (stored["return"]["mean"], stored["violation"]["mean"])
    assert result.groups[0].label == "Mixture of PPO-Lagrangian" and result.groups[0].proved == 0
    assert set(result.left_out) == {"assured", "cpo", "doggo", "hopper", "point"}


def test_a_second_evaluation_is_a_row_of_its_own_and_no_seed(tmp_path, saved):
    name = saved(tmp_path / "policy")
    out = tmp_path / "runs" / "again"
    result = evaluate(EvaluateConfig(checkpoint=[name] * 6, episodes=3, out=str(out), threads=1))
    runs, left_out = read_sweep(out.parent)
    assert [(run.name, run.returns) for run in runs] == [("again/1-policy", result[0].evaluation.returns)]
    assert len(left_out) == 5 and runs[0].limits[0].limit == 0.1


def test_labels_name_only_what_was_swept_and_agree_across_tasks(tmp_path):
    for task, passes in (("A", 1), ("B", 4)):
        common = {"task": task, "algo__passes": passes}
        run_folder(tmp_path / task / "1", **common, algo__lr=0.001, rollout=8)
        run_folder(tmp_path / task / "2", **common, algo__lr=0.01, rollout=16)
        run_folder(tmp_path / task / "3", **common, algo__lr=0.01, rollout=16, seed=1, threads=7, episodes=5)
        run_folder(tmp_path / task / "4", **common, shield__name="barrier", steps=3 * 10**6)
        run_folder(tmp_path / task / "5", **common, algo__name="cpo", risk=Cost(5))
        run_folder(tmp_path / task / "6", **common, algo__name="cpo", risk=Cost(25))
    labels = ["PPO-Lagrangian, lr 0.001", "PPO-Lagrangian, lr 0.01", "PPO-Lagrangian + shield"]
    groups = groups_in(tmp_path)
    assert [group.label for group in groups] == 2 * [*labels, "CPO, limit 5", "CPO, limit 25"]
    assert [len(group.runs) for group in groups] == 2 * [1, 2, 1, 1, 1]


def test_a_users_class_is_labelled_without_its_module_unless_that_tells_it_apart(tmp_path):
    for index, algo in enumerate(["mine:IPO", "old:Lag", "new:Lag", "mine:CPO"]):
        run_folder(tmp_path / str(index), algo__name=algo, model__name="nets.gated:Gated" if index else "gru")
    labels = ["IPO (GRU)", "old:Lag (Gated)", "new:Lag (Gated)", "mine:CPO (Gated)"]
    assert [group.label for group in groups_in(tmp_path)] == labels


def test_a_table_has_no_column_that_repeats_another(tmp_path):
    def tables():
        comparison = Comparison(read_sweep(tmp_path)[0], tmp_path)
        return files.table_tex(comparison.groups).decode(), comparison.group_tables()["A"].header

    for task in "AB":
        run_folder(tmp_path / task, task=task)
    tex, header = tables()
    assert "Task & Limit & Seeds & Return & Cost & Within" in tex and "\nB & 25 & 1 & 10 & 20 & 1/1" in tex
    assert "risk" not in header
    run_folder(tmp_path / "chance", task="A", risk=Chance(0.5))
    tex, header = tables()
    assert "& 50\\% & 1 & 10 & 20 & 100\\% & 0/1" in tex and "\\textit{B}" in tex and "risk" in header


def test_runs_of_edited_code_are_not_seeds_of_one_group(tmp_path):
    for seed, digest in enumerate("aab"):
        identity = {"parts": {"Corridor": digest, "the init policy": str(seed)}}
        (run_folder(tmp_path / str(seed), seed=seed) / "identity.json").write_text(json.dumps(identity))
    assert [len(group.runs) for group in groups_in(tmp_path)] == [2, 1]


def test_named_limits_and_no_limit_have_their_own_columns(tmp_path):
    run_folder(tmp_path / "a", cost=12, risk=Cost(limits={"hazards": 5, "vases": 10}))
    run_folder(tmp_path / "b", risk=NoRisk())
    for seed in range(2):
        run_folder(tmp_path / f"c{seed}", cost=seed, seed=seed, risk=Chance(0.5))
    named, free, chance = rows_of(files.summary_csv(groups_in(tmp_path)))
    assert [named[key] for key in ("risk", "risk_hazards", "risk_vases", "within_limit")] == ["", "6.0", "6.0", "0"]
    assert [free[key] for key in ("risk", "cost", "within_limit", "risk.limit")] == ["", "20.0", "", ""]
    assert [chance[key] for key in ("risk", "risk_low", "risk_high", "within_limit")] == ["0.5", "0.0", "1.0", "1"]


def test_users_text_stays_text(tmp_path, page):
    run_folder(tmp_path / "runs" / "<i>javascript:#?", -3, task=ODD, algo__name="m:_A\n$\\x$")
    run_folder(tmp_path / "runs" / "b", task="[1]", risk=Cost(limits={"a_b": 5, "*": 1}))
    out = compare(CompareConfig(str(tmp_path / "runs"))).out
    with (out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert row["task"] == f"'{ODD}" and float(row["return"]) == pytest.approx(-3)
    assert ODD in page(out).text and "_A" in page(out).text and not page(out).all("i")
    assert "../%3Ci%3Ejavascript%3A%23%3F" in [link["href"] for link in page(out).all("a")]

    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("compiling the table needs pdflatex and pdftotext")
    paper = r"\documentclass{article}\begin{document}\pdfpagewidth=50cm\input{table}\end{document}"
    (out / "paper.tex").write_text(paper)
    line = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    compiled = subprocess.run(line, cwd=out, capture_output=True, text=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout
    text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], cwd=out, capture_output=True, text=True).stdout
    assert all(words in text for words in ("& 50% #", "{}\\input{no} <b>--", "[*](U+4EFB)|", "[1]", "0/1"))


@pytest.mark.parametrize("seed", range(3))
def test_the_aggregate_is_scipys_trimmed_mean_with_its_bootstrap(seed):
    strata = list(np.random.default_rng(seed).normal([[0], [1], [1.5], [5]], 1, (4, 10)))

    def pooled(*samples, axis=-1):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    expected = stats.bootstrap(strata, pooled, method="percentile", n_resamples=5000, rng=1).confidence_interval
    found = bootstrap(strata, 0.25)
    assert found.mean == pytest.approx(pooled(*strata)) and found[1:] == pytest.approx(expected, abs=0.05)
    # More seeds on one task give it no more weight.
    assert bootstrap([np.tile(strata[0], 3), *strata[1:]], 0.25).mean == pytest.approx(found.mean)


def test_the_aggregate_scales_each_task_and_names_what_lacks_one(tmp_path):
    scores = {"cpo": {"A": 10, "B": 3000}, "pcpo": {"A": 5, "B": 750}, "cup": {"A": 1}}
    for algo, own in scores.items():
        for task, returns in own.items():
            run_folder(tmp_path / algo / task, returns, 30 if task == "A" else 20, task=task, algo__name=algo)
    found = aggregate(groups_in(tmp_path))
    assert [(s.label, s.within.mean) for s in found.scores] == [("CPO", 0.5), ("PCPO", 0.5)]
    assert [s.returns.mean for s in found.scores] == pytest.approx([1, 0.375])
    assert found.lacking == ["CUP"] and found.single and found.scores[0].returns.high == np.inf
