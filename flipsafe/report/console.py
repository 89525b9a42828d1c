"""Progress bars and tables in the terminal. Users' text is never read as markup."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich import progress as columns
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from flipsafe.report import figures
from flipsafe.report.table import Cell, Table
from flipsafe.report.wording import count, promise, tone
from flipsafe.risk.results import FlipResult, PolicyResult

LOG_SECONDS = 15  # between progress lines, where there is no terminal to redraw
LOG_WIDTH = 200  # characters, so that a log does not break a name or an interval
STYLES = {"good": "bold green", "unsure": "bold yellow", "bad": "bold red", "plain": "bold"}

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
    episodes = count(len(evaluation), "episode")
    facts = result.task, f"{evaluation.backend} back end", episodes, f"{evaluation.actions} actions", result.shield
    say(", ".join(filter(None, facts)))
    rows = [(label, cell.text, cell.note) for label, cell in figures.all_measures(evaluation)]
    show_table(("", "mean", "95% interval"), rows)


def show_verdict(result: PolicyResult | FlipResult) -> None:
    if result.risk.constraints():
        say(f"The promise: {promise(result.risk)} {result.cost_meaning}".strip())
    if result.outcome in ("met", "certified"):
        say(result.basis)
    say(f"Report: {result.out / 'report.html'}")
    say(result.verdict, STYLES[tone(result.outcome)])


def show_flip(result: FlipResult) -> None:
    show(figures.candidates(result))
    for folder, cause in result.failures.items():
        say(f"{folder} failed and was left out: {cause}", "yellow")
    if result.validation:
        show_policy(result.validation)
        say(result.gain)
    show_verdict(result)


def show(table: Table) -> None:
    def text(cell: Cell) -> Text:
        tag = f" ({cell.tag})" if cell.tag else ""
        return Text.assemble((cell.text + tag, STYLES.get(cell.tone, "")), (f"\n{cell.note}" * bool(cell.note), "dim"))

    show_table(table.header, [[text(cell) for cell in row.cells] for row in table.rows])


def show_table(header: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    screen = console()
    if not screen.is_terminal:
        screen.width = LOG_WIDTH
    screen.print(table)
