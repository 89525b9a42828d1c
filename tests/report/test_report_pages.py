"""The pages of evaluations and flips."""

import json
import re

import made_up_results as made_up
import numpy as np
import pytest
from made_up_results import RISK, evaluation
from scipy import optimize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from flipsafe import EvaluateConfig, evaluate
from flipsafe.report import figures, plots, wording
from flipsafe.report.publish import publish, publish_flip
from flipsafe.report.style import RED, Sheet, render, themed
from flipsafe.risk.measures import Chance, Cost, Window

ODD = r"é <i>x & $\nope$"


def pdfs(folder):
    for data in (path.read_bytes() for path in (folder / "plots").iterdir() if path.stem != "mine"):
        assert data.startswith(b"%PDF") and b"/FontFile2" in data and b"/Type3" not in data
    return {path.stem for path in (folder / "plots").iterdir()}


def test_an_evaluation_ends_with_one_page_its_plots_and_the_verdict(tmp_path, saved, page, capsys):
    out = tmp_path / "out"
    result = evaluate(EvaluateConfig(checkpoint=saved(tmp_path / ODD), episodes=40, out=str(out), threads=1))
    report = page(out)
    assert capsys.readouterr().out.splitlines()[-1] == result.verdict
    assert report.text.startswith(result.verdict.replace(":", "", 1))
    assert result.cost_meaning and result.cost_meaning in report.text and result.basis in report.text
    assert ODD in report.text and not report.all("i")
    assert f"{json.loads((out / 'evaluation.json').read_text())['return']['mean']:.4g}" in report.text
    assert not [tag for tag, own in report.tags if not own.get("src", own.get("href", "data:")).startswith("data:")]

    assert pdfs(out) == {"costs", "windows", "trajectories"}
    board = EventAccumulator(str(out)).Reload()
    assert set(board.Tags()["images"]) == {f"report/{name}" for name in pdfs(out)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "costs", [[2.5], np.zeros(50), np.random.default_rng(0).exponential(1e3, 100_000)], ids=["one", "zeros", "many"]
)
def test_any_episodes_make_a_small_page_without_a_scene(tmp_path, page, costs):
    publish(made_up.policy(tmp_path, costs, task=ODD))
    assert pdfs(tmp_path) == {"costs", "windows"}
    assert not {"nan", "inf", "-inf"} & set(page(tmp_path).text.split())
    assert (tmp_path / "report.html").stat().st_size < 500_000


def test_a_flip_of_100_candidates_shows_each_and_the_mixture(tmp_path, page):
    result = made_up.flip(tmp_path, np.linspace(0, 0.5, 100), weights={3: 0.75, 60: 0.25}, name=ODD)
    result.candidates[3].shielded = True
    publish_flip(result)
    text = page(tmp_path).text
    assert text.startswith("Certified") and "75% of no. 4 + 25% of no. 61" in text
    assert re.search(re.escape(result.best_single.checkpoint) + r" trained at \S+, best single", text)
    assert all(f"{i + 1}. {ODD}{i} " in text for i in range(100)) and f"{ODD}3 shielded" in text

    # The validation alone reaches past the limit, but the page always gives the mixture's risk with the proof's end.
    assert evaluation(result.validation.evaluation.columns["cost"]).interval(RISK).high > 0.1
    ends = re.findall(r" 9\.2% (?:limit 10% )?(?:95%: )?[\d.]+% to ([\d.]+)%", text)
    assert len(ends) == 3 and max(map(float, ends)) <= 10

    lines = {line.get_label(): line.get_xydata().tolist() for line in plots.frontier(result).axes[0].lines}
    places = [[c.evaluation.mean(RISK), c.evaluation.returns.mean] for c in result.candidates]
    assert lines["candidate"] == places and lines["in the mixture"] == [places[3], places[60]]
    assert lines["limit, 10%"][0][0] == 0.1


def test_a_certified_mixtures_only_member_is_the_best_single_policy(tmp_path):
    result = made_up.flip(tmp_path, [0.01, 0.11], weights={1: 1.0})
    assert result.candidates[1].evaluation.interval(RISK).high > RISK.limit
    assert result.best_single is result.candidates[1] and result.gain.endswith("levels/01 has all the weight.")
    assert len(figures.mixture(result).rows) == 1


def test_an_infeasible_flip_has_a_page_and_no_plot_of_an_earlier_one(tmp_path, page, capsys):
    (tmp_path / "plots").mkdir()
    for name in ("trajectories", "mine"):
        (tmp_path / "plots" / f"{name}.pdf").write_bytes(b"%PDF")
    result = made_up.flip(tmp_path, [0.3, 0.6])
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
def test_the_histogram_holds_every_episode_on_its_side_of_the_budget(budget, step):
    costs, risk = step * np.random.default_rng(0).integers(130, size=2000), Chance(0.1, budget)
    (axes,) = plots.costs(evaluation(costs, risk=risk), risk).axes
    shares, edges, _ = axes.patches[0].get_data()
    assert edges[0] == 0 and axes.lines[0].get_xydata()[1] == pytest.approx([0, (costs == 0).mean()])
    assert shares.sum() == pytest.approx((costs > 0).mean())
    assert shares[edges[:-1] >= budget].sum() == pytest.approx((costs > budget).mean())


@pytest.mark.parametrize(("risk", "places"), [(Cost(25), [25]), (Chance(0.1, 7), [7]), (Window(), [])], ids=str)
def test_the_red_line_is_where_the_limit_is(risk, places):
    (axes,) = plots.costs(evaluation(np.arange(60), risk=risk), risk).axes
    assert [line.get_xdata()[0] for line in axes.lines if line.get_color() == RED] == places


def test_no_title_or_legend_lies_over_other_text_or_off_the_sheet():
    with themed():
        sheet = Sheet("title", columns=2)
        for top in (1, 0.000125):
            axes = sheet.chart("x", "a long title, " * 4, "a long caption, " * 5)
            axes.plot([0, top], label=f"{top} with a very long label" * 6)
            axes.yaxis.set_major_formatter("{x:.5%}")
        render(sheet.finish())
        boxes = [text.get_window_extent() for text in (*sheet.texts, *sheet.legends)]
        for axes in sheet.axes:
            low, high = axes.get_ylim()
            ticks = [tick for tick in axes.get_yticklabels() if low <= tick.get_position()[1] <= high]
            boxes += [text.get_window_extent() for text in (axes.xaxis.label, axes.yaxis.label, *ticks)]
    assert all(box.count_overlaps(boxes) == 1 and sheet.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_a_flip_without_a_cap_never_reads_as_proved(tmp_path, page, capsys):
    publish_flip(made_up.flip(tmp_path, [0, 0.3], Cost(1), {0: 0.7, 1: 0.3}, capped=False))
    for text in (page(tmp_path).text, capsys.readouterr().out):
        assert "env.max_episode_cost" in text and "no upper bound" in text
        assert not re.search(r"\bmet\b|certified|\binf\b", text, re.I)


@pytest.mark.parametrize(
    ("risk", "words"),
    [
        (Chance(0.0001), "At most 0.01% of episodes (1 in 10,000) have any cost at all."),
        (Chance(0.03, 25), "At most 3% of episodes have a cost above 25."),
        (Cost(limits={"vases": 12.345}), "On average, an episode's cost from vases is at most 12.345."),
    ],
)
def test_a_promise_is_in_plain_words(risk, words):
    assert wording.promise(risk) == words


def test_a_small_limit_keeps_room_on_a_long_frontier(tmp_path):
    result = made_up.flip(tmp_path, [0, 0.005, 0.02, 0.7])
    result.risk = Chance(0.01)
    (axes,) = plots.frontier(result).axes
    across = (axes.transData + axes.transAxes.inverted()).transform([(0, 0), (0.01, 0), (0.7, 0)])[:, 0]
    assert across[0] > 0 and across[1] - across[0] > 0.1 and across[2] < 1
