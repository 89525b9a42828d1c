"""The pages of evaluations and flips."""

import base64
import json

import numpy as np
import pytest
from scipy import optimize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from flipsafe import EvaluateConfig, evaluate
from flipsafe.report import plots
from flipsafe.report.publish import publish, publish_flip
from flipsafe.risk.certificate import Certificate
from flipsafe.risk.measures import Chance
from flipsafe.risk.results import Candidate, FlipResult, PolicyResult

ODD = r"é <i>x & $\nope$"
RISK = Chance(0.1)


def pdfs(folder):
    assert all(path.read_bytes().startswith(b"%PDF") for path in (folder / "plots").iterdir())
    return {path.stem for path in (folder / "plots").iterdir()}


def test_an_evaluation_ends_with_one_page_its_plots_and_the_verdict(tmp_path, saved, page, capsys):
    out = tmp_path / "out"
    result = evaluate(EvaluateConfig(checkpoint=saved(tmp_path / ODD), episodes=40, out=str(out), threads=1))
    report = page(out)
    assert capsys.readouterr().out.splitlines()[-1] == result.verdict
    assert report.text.startswith(result.verdict.replace(":", "", 1))
    assert ODD in report.text and not report.all("i")
    assert f"{json.loads((out / 'evaluation.json').read_text())['return']['mean']:.4g}" in report.text
    assert not [tag for tag, own in report.tags if not own.get("src", own.get("href", "data:")).startswith("data:")]

    assert pdfs(out) == {"costs", "windows", "trajectories"}
    board = EventAccumulator(str(out)).Reload()
    shown = {board.Images(f"report/{name}")[0].encoded_image_string for name in pdfs(out)}
    assert shown == {base64.b64decode(image["src"].partition(",")[2]) for image in report.all("img")}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "costs", [[2.5], np.zeros(50), np.random.default_rng(0).exponential(1e3, 100_000)], ids=["one", "zeros", "many"]
)
def test_any_episodes_make_a_small_page_without_a_scene(tmp_path, evaluation, page, costs):
    publish(PolicyResult("run", ODD, RISK, evaluation(costs), tmp_path))
    assert pdfs(tmp_path) == {"costs", "windows"}
    assert "nan" not in page(tmp_path).text.split()
    assert (tmp_path / "report.html").stat().st_size < 500_000


def flipped(folder, evaluation, shares):
    rng = np.random.default_rng(0)
    candidates = [
        Candidate(f"{ODD}{i}", share, evaluation(7 * (rng.random(400) < share), 20 * share**0.5))
        for i, share in enumerate(shares)
    ]
    return FlipResult("task", RISK, "episode", candidates, folder)


def test_a_flip_of_100_candidates_shows_each_and_the_mixture(tmp_path, evaluation, page):
    result = flipped(tmp_path, evaluation, np.linspace(0, 0.5, 100))
    result.certificate = Certificate({3: 0.75, 60: 0.25}, True, 0.0987, 2000)
    result.validation = PolicyResult("mix", "task", RISK, evaluation(np.arange(500) % 12 == 0), tmp_path)
    publish_flip(result)
    text = page(tmp_path).text
    assert text.startswith("Certified") and "9.87%" in text and "75% of no. 4 + 25% of no. 61" in text
    assert f"{result.best_single.checkpoint} best single" in text
    assert all(f"{i + 1}. {ODD}{i} " in text for i in range(100))

    lines = {line.get_label(): line.get_xydata().tolist() for line in plots.frontier(result).axes[0].lines}
    places = [[c.evaluation.mean(RISK), c.evaluation.returns.mean] for c in result.candidates]
    assert lines["candidate"] == places and lines["chosen pair"] == [places[3], places[60]]
    assert lines["limit, 10%"][0][0] == 0.1


def test_an_infeasible_flip_has_a_page_and_no_plot_of_an_earlier_one(tmp_path, evaluation, page, capsys):
    (tmp_path / "plots").mkdir()
    for name in ("trajectories", "mine"):
        (tmp_path / "plots" / f"{name}.pdf").write_bytes(b"%PDF")
    result = flipped(tmp_path, evaluation, [0.3, 0.6])
    result.failures = {"levels/02": "<b>diverged"}
    publish_flip(result)
    assert page(tmp_path).text.startswith("No mixture is feasible") and "<b>diverged" in page(tmp_path).text
    assert pdfs(tmp_path) == {"frontier", "costs", "windows", "mine"}
    assert capsys.readouterr().out.splitlines()[-1] == result.verdict


@pytest.mark.parametrize("seed", range(10))
def test_the_hull_is_the_optimum_of_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    risks, returns = rng.integers(8, size=(2, rng.integers(1, 12))).astype(float)
    hull = plots.upper_hull(risks, returns)
    for limit in np.linspace(risks.min(), 8, 5):
        best = -optimize.linprog(-returns, [risks], [limit], [np.ones(len(risks))], [1]).fun
        assert np.interp(limit, risks[hull], returns[hull]) == pytest.approx(best)


@pytest.mark.parametrize("budget", [0, 2.5, 25, 1e300])
@pytest.mark.parametrize("step", [1, 0.25])
def test_the_histogram_holds_every_episode_on_its_side_of_the_budget(evaluation, budget, step):
    costs = step * np.random.default_rng(0).integers(130, size=2000)
    figure = plots.costs(evaluation(costs, risk=Chance(0.1, budget)), "episodes")
    shares, edges, _ = figure.axes[0].patches[0].get_data()
    _, parting = plots.cost_bins(costs, budget)
    assert shares.sum() == pytest.approx(1)
    assert shares[edges[:-1] >= parting].sum() == pytest.approx((costs > budget).mean())


def test_a_small_limit_keeps_room_on_a_long_frontier(tmp_path, evaluation):
    result = flipped(tmp_path, evaluation, [0, 0.005, 0.02, 0.7])
    result.risk = Chance(0.01)
    (axes,) = plots.frontier(result).axes
    across = (axes.transData + axes.transAxes.inverted()).transform([(0, 0), (0.01, 0), (0.7, 0)])[:, 0]
    assert across[0] > 0 and across[1] - across[0] > 0.1 and across[2] < 1
