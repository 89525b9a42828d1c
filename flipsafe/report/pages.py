"""The report of each job: which plots it has, and the page that holds them."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from flipsafe.report import plots, topdown
from flipsafe.report.comparison import Comparison, History, RunGroup, spread
from flipsafe.report.style import Picture, render, themed
from flipsafe.risk.measures import Cost
from flipsafe.risk.results import FlipResult, PolicyResult

PLOTS = ("frontier", "costs", "windows", "trajectories", "danger", "return_curve", "cost_curve", "risk_curve")

_templates = Environment(
    loader=PackageLoader("flipsafe.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters.update(
    base64=lambda data: b64encode(data).decode(),
    spread=spread,
    number="{:.4g}".format,
    thousands="{:,}".format,
)
_templates.globals.update(number="{:.4g}".format, cost=Cost())


class Report(NamedTuple):
    page: bytes
    pictures: dict[str, Picture]  # by names from PLOTS


def policy_report(result: PolicyResult, history: History, video: bytes | None) -> Report:
    with themed():
        figures = {
            "costs": plots.costs(result.evaluation, "episodes"),
            "windows": plots.windows(result.evaluation, "all episodes"),
            **_from_above(result),
            **_curves([RunGroup(1, "", [result], [history])]),
        }
        return _report("policy.html", figures, result=result, video=video)


def flip_report(result: FlipResult) -> Report:
    mixture = result.validation
    safest = min(result.candidates, key=lambda candidate: candidate.evaluation.mean(result.risk))
    with themed():
        figures = {
            "frontier": plots.frontier(result),
            "windows": plots.windows(mixture.evaluation if mixture else None, "mixture", result.candidates),
        }
        if mixture:
            figures |= {"costs": plots.costs(mixture.evaluation, "mixture", result.best_single), **_from_above(mixture)}
        else:
            figures["costs"] = plots.costs(safest.evaluation, "safest candidate")
        return _report("flip.html", figures, result=result, safest=safest)


def comparison_report(comparison: Comparison) -> Report:
    with themed():
        return _report("comparison.html", _curves(comparison.groups), result=comparison)


def _from_above(result: PolicyResult) -> dict[str, Figure]:
    figures = {"trajectories": topdown.trajectories(result.recordings)} if result.recordings else {}
    return figures | ({"danger": topdown.danger(result.danger)} if result.danger else {})


def _curves(groups: Sequence[RunGroup]) -> dict[str, Figure]:
    risks = [group.results[0].risk for group in groups if group.curve("episode/return")]
    if not risks:
        return {}
    shared = risks[0] if len({risk.label for risk in risks}) == 1 else None
    cost = shared if isinstance(shared, Cost) else None
    figures = {
        "return_curve": plots.curves(groups, "episode/return", "return"),
        "cost_curve": plots.curves(groups, "episode/cost", "mean episode cost", cost),
    }
    if shared and not cost:
        figures["risk_curve"] = plots.curves(groups, "risk/estimate", shared.label, shared)
    return figures


def _report(template: str, figures: dict[str, Figure], **values: Any) -> Report:
    pictures = {name: render(figure) for name, figure in figures.items()}
    page = _templates.get_template(template).render(pictures=pictures, **values)
    return Report(page.encode(errors="backslashreplace"), pictures)
