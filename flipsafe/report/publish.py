"""The last step of a job: its page, its plots, and its verdict on the console.

Matplotlib and the video library are imported late, so that bad input and workers do not wait for them.
"""

import csv
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from flipsafe.errors import FlipsafeError
from flipsafe.report import console
from flipsafe.report.board import Board
from flipsafe.report.comparison import Comparison, History
from flipsafe.report.metrics import METRICS, read_metrics
from flipsafe.risk.results import FlipResult, PolicyResult
from flipsafe.storage.folder import ALWAYS_FREE, stored_config, write_bytes

if TYPE_CHECKING:
    from flipsafe.report.pages import Report

PAGE, VIDEO = "report.html", "video.mp4"


def publish(result: PolicyResult, video: bool = False) -> None:
    console.show_policy(result)
    write_report(result, video)
    if video:
        console.say(f"Video: {result.out / VIDEO}")
    console.show_verdict(result, result.met)


def write_report(result: PolicyResult, video: bool = False) -> None:
    """A training's report also has its learning curves, which lie in the same folder."""
    from flipsafe.report.pages import policy_report

    movie = None
    if video:
        from flipsafe.report.video import film

        movie = film(result.recordings)
        write_bytes(result.out / VIDEO, movie)
    _write(policy_report(result, read_history(result.out), movie), result.out)


def publish_flip(result: FlipResult) -> None:
    from flipsafe.report.pages import flip_report

    _write(flip_report(result), result.out)
    console.show_flip(result)


def publish_comparison(comparison: Comparison) -> None:
    from flipsafe.report.pages import comparison_report

    write_bytes(comparison.out / "comparison.csv", comparison.spreadsheet())
    _write(comparison_report(comparison), comparison.out)
    console.show_table(("policy (95% intervals)", *comparison.header), comparison.rows)
    if comparison.seeded:
        console.show_table(("group (range over seeds)", *comparison.header), [g.cells() for g in comparison.groups])
    console.say(f"Report: {comparison.out / PAGE}")
    console.say(comparison.verdict, "bold green" if comparison.met else "bold red")


def read_history(location: Path) -> History:
    """The settings and metrics of a folder. Damage to them costs a curve, and not the evaluation."""
    try:
        settings = {key: x for key, x in stored_config(location).items() if key not in {"seed", *ALWAYS_FREE}}
        metrics = read_metrics(location) if (location / METRICS).exists() else []
    except (FlipsafeError, ValueError, csv.Error):
        console.say(f"{location} has no learning curve: its config.yaml or {METRICS} is damaged.", "yellow")
        return History({}, [])
    return History(settings, [row for row in metrics if "steps" in row])


def _write(report: "Report", folder: Path) -> None:
    from flipsafe.report.pages import PLOTS

    plots = folder / "plots"
    for name in set(PLOTS) - set(report.pictures):
        (plots / f"{name}.pdf").unlink(missing_ok=True)  # of an earlier result in this folder
    with closing(Board(folder, "report")) as board:
        for name, picture in report.pictures.items():
            plots.mkdir(exist_ok=True)
            write_bytes(plots / f"{name}.pdf", picture.pdf)
            board.image(f"report/{name}", picture.png, picture.width, picture.height)
    write_bytes(folder / PAGE, report.page)
