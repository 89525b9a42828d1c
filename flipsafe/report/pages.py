"""The report of each job: which plots it has, and the page that holds them."""

import os
from base64 import b64encode
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from flipsafe.report import figures, plots, topdown, wording
from flipsafe.report.compare.comparison import Comparison
from flipsafe.report.compare.curves import learning_curves, trade_off
from flipsafe.report.compare.groups import RunGroup
from flipsafe.report.compare.runs import Run
from flipsafe.report.style import Picture, Sheet, render, themed
from flipsafe.risk.results import FlipResult, PolicyResult

_templates = Environment(loader=PackageLoader("flipsafe.report"), autoescape=True, undefined=StrictUndefined)
_templates.filters.update(base64=lambda data: b64encode(data).decode(), number=wording.number, count=wording.count)
_templates.globals.update(figures=figures, promise=wording.promise, tone=wording.tone)


class Report(NamedTuple):
    page: bytes
    pictures: dict[str, Picture]  # by the names of their files


def policy_report(result: PolicyResult, video: bytes | None) -> Report:
    run = Run.of_result(result, result.out)
    with themed():
        sheets = {
            "costs": plots.costs(result.evaluation, result.risk),
            "windows": plots.windows(result.evaluation, "all episodes"),
            **_from_above(result),
            **learning_curves([RunGroup("", [run])]),
        }
        return _report("policy.html", sheets, result, video=video)


def flip_report(result: FlipResult) -> Report:
    mixture = result.validation
    evaluation = (mixture or result.safest).evaluation
    with themed():
        sheets = {
            "frontier": plots.frontier(result),
            "costs": plots.costs(evaluation, result.risk, result.best_single if mixture else None),
            "windows": plots.windows(evaluation if mixture else None, "the mixture", result.candidates),
            **(_from_above(mixture) if mixture else {}),
        }
        return _report("flip.html", sheets, result, evaluation=evaluation)


def comparison_report(comparison: Comparison, runs_first: bool) -> Report:
    """A list that the user typed starts with its policies, and a sweep with its groups."""
    with themed():
        sheets = learning_curves(comparison.groups)
        if comparison.aggregate and (sheet := trade_off(comparison.aggregate, comparison.groups)):
            sheets["aggregate"] = sheet
        return _report("comparison.html", sheets, comparison, runs_first=runs_first)


def _from_above(result: PolicyResult) -> dict[str, Sheet]:
    sheets = {"trajectories": topdown.trajectories(result.recordings)} if result.recordings else {}
    return sheets | ({"danger": topdown.danger(result.danger)} if result.danger else {})


def _link(here: Path, folders: Sequence[Path]) -> str:
    """A relative address, so that it survives a move of the whole tree. A run without a page gets its folder's."""
    pages = [folder / "report.html" for folder in folders if folder.resolve() != here.resolve()]
    found = [page for page in pages if page.is_file()] + [folder for folder in folders if folder.is_dir()]
    return quote(os.fsencode(os.path.relpath(found[0].resolve(), here.resolve()))) if found else ""


def _report(template: str, sheets: dict[str, Sheet], result: Any, **values: Any) -> Report:
    pictures = {name: render(sheet) for name, sheet in sheets.items()}
    page = _templates.get_template(template).render(
        pictures=pictures, result=result, link=partial(_link, result.out), **values
    )
    return Report(page.encode(errors="backslashreplace"), pictures)
