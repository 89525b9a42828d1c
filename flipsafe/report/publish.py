"""The last step of a job: its page, its plots, and its verdict on the console.

Matplotlib and the video library are imported late, so that bad input and workers do not wait for them.
"""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from flipsafe.report import console
from flipsafe.report.compare import files
from flipsafe.report.compare.comparison import Comparison
from flipsafe.report.compare.runs import Run
from flipsafe.risk.results import FlipResult, PolicyResult
from flipsafe.storage.board import Board
from flipsafe.storage.files import write_bytes

if TYPE_CHECKING:
    from flipsafe.report.pages import Report

PAGE, VIDEO = "report.html", "video.mp4"
COMPARISON_PLOTS = ("return_curve", "cost_curve", "risk_curve", "aggregate")
PLOTS = ("frontier", "costs", "windows", "trajectories", "danger", *COMPARISON_PLOTS)
TABLES = ("summary.csv", "table.tex", "aggregate.csv")
SWEEP_FILES = (PAGE, *TABLES, *(f"plots/{name}.pdf" for name in COMPARISON_PLOTS))
MOST_PRINTED = 200  # rows; a longer table is left to the page


def publish(result: PolicyResult, video: bool = False) -> None:
    console.show_policy(result)
    write_report(result, video)
    if video:
        console.say(f"Video: {result.out / VIDEO}")
    console.show_verdict(result)


def write_report(result: PolicyResult, video: bool = False) -> None:
    """A training's report also has its learning curves, which lie in the same folder."""
    from flipsafe.report.pages import policy_report

    movie = None
    if video:
        from flipsafe.report.video import film

        movie = film(result.recordings)
        write_bytes(result.out / VIDEO, movie)
    _write(policy_report(result, movie), result.out, PLOTS)


def publish_flip(result: FlipResult) -> None:
    from flipsafe.report.pages import flip_report

    _write(flip_report(result), result.out, PLOTS)
    console.show_flip(result)


def publish_comparison(results: Sequence[PolicyResult], out: Path) -> None:
    """For `evaluate` on a list."""
    comparison = Comparison([Run.of_result(result, Path(result.checkpoint).expanduser()) for result in results], out)
    write_bytes(out / "comparison.csv", files.comparison_csv(comparison))
    console.show(comparison.run_table())
    publish_groups(comparison, listed=True)


def publish_groups(comparison: Comparison, listed: bool = False) -> None:
    """The files of `SWEEP_FILES`. `listed` says that the user named the policies one by one."""
    from flipsafe.report.pages import comparison_report

    out, groups = comparison.out, comparison.groups
    write_bytes(out / "summary.csv", files.summary_csv(groups))
    write_bytes(out / "table.tex", files.table_tex(groups))
    if comparison.aggregate:
        write_bytes(out / "aggregate.csv", files.aggregate_csv(comparison.aggregate))
    else:
        (out / "aggregate.csv").unlink(missing_ok=True)
    _write(comparison_report(comparison, listed), out, COMPARISON_PLOTS, board=listed)

    if (comparison.seeded or not listed) and len(groups) <= MOST_PRINTED:
        console.say(f"Means over seeds, with 95% intervals, on the {comparison.backends}")
        for task, table in comparison.group_tables().items():
            console.say(task, "bold")
            console.show(table)
    if comparison.aggregate:
        console.say(f"Across {len(comparison.aggregate.tasks)} tasks, with 95% bootstrap intervals")
        console.show(comparison.aggregate_table())
    for name, cause in comparison.left_out.items():
        console.say(f"Left out {name}: {cause}", "yellow")
    console.say(f"Tables: {out / 'summary.csv'}, {out / 'table.tex'}")
    console.say(f"Report: {out / PAGE}")
    console.say(comparison.verdict, console.STYLES[comparison.tone])


def _write(report: "Report", folder: Path, plots: Sequence[str], board: bool = True) -> None:
    for name in set(plots) - set(report.pictures):
        (folder / "plots" / f"{name}.pdf").unlink(missing_ok=True)  # of an earlier result in this folder
    for name, picture in report.pictures.items():
        (folder / "plots").mkdir(exist_ok=True)
        write_bytes(folder / "plots" / f"{name}.pdf", picture.pdf)
    if board:
        with closing(Board(folder, "report")) as events:
            for name, picture in report.pictures.items():
                events.image(f"report/{name}", picture.whole.png, picture.whole.width, picture.whole.height)
    write_bytes(folder / PAGE, report.page)
