"""Progress bars and tables in the terminal. Users' text is never read as markup."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress as columns
from rich.console import Console
from rich.table import Table

from flipsafe.risk.bounds import Interval
from flipsafe.risk.results import FlipResult, PolicyResult

LOG_SECONDS = 15  # between progress lines, where there is no terminal to redraw

Advance = Callable[[float, str], None]  # takes the work done so far, and a status


def console(stderr: bool = False) -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)


def say(text: str, style: str | None = None) -> None:
    console().print(text, style=style)


@contextmanager
def progress(title: str, total: float) -> Iterator[Advance]:
    """A bar with an ETA on a terminal, and a line now and then in a log."""
    screen = console(stderr=True)
    bar = columns.Progress(
        columns.TextColumn(title, markup=False),
        columns.BarColumn(20),
        columns.TaskProgressColumn(),
        columns.TextColumn("ETA"),
        columns.TimeRemainingColumn(),
        columns.TextColumn("{task.fields[status]}", markup=False),
        console=screen,
        refresh_per_second=2,
        transient=True,
        disable=not (screen.is_terminal or screen.is_jupyter),
    )
    task = bar.add_task(title, total=total, status="")
    logged = time.monotonic()

    def advance(done: float, status: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, status=status)
        if bar.disable and time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            screen.print(f"{title} {done / total:.0%}  ETA {bar.tasks[0].time_remaining or 0:.0f} s  {status}")

    with bar:
        yield advance


def show_policy(result: PolicyResult) -> None:
    evaluation = result.evaluation
    rows = [("return", *_cells(evaluation.returns, "{:.4g}".format))]
    rows += [(m.label, *_cells(evaluation.interval(m), m.format)) for m in evaluation.measures]
    say(f"{result.task}, {evaluation.backend} back end, {len(evaluation):,} episodes, {evaluation.actions} actions")
    show_table(("", "mean", "95% interval"), rows)


def show_verdict(result: PolicyResult | FlipResult, good: bool) -> None:
    say(f"Report: {result.out / 'report.html'}")
    say(result.verdict, "bold green" if good else "bold red")


def show_flip(result: FlipResult) -> None:
    risk = result.risk
    weights = result.certificate.weights if result.certificate else {}
    rows = [
        (
            c.checkpoint,
            "" if c.level is None else risk.format(c.level),
            f"{c.evaluation.returns.mean:.4g}",
            *_cells(c.evaluation.interval(risk), risk.format),
            f"{weights[index]:.3f}" if index in weights else "",
        )
        for index, c in enumerate(result.candidates)
    ]
    show_table(("candidate", "level", "return", risk.label, "95% interval", "weight"), rows)
    for folder, cause in result.failures.items():
        say(f"{folder} failed and was left out: {cause}", "yellow")
    if result.validation:
        show_policy(result.validation)
        say(result.gain)
    show_verdict(result, result.certified)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table()
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)


def _cells(interval: Interval, show: Callable[[float], str]) -> tuple[str, str]:
    return show(interval.mean), f"{show(interval.low)} to {show(interval.high)}"
