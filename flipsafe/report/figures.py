"""The figures of one policy or flip, as the page and the console both give them."""

from collections.abc import Sequence
from pathlib import Path

from flipsafe.report.table import Cell, Row, Table, spread
from flipsafe.report.wording import OUTCOMES, count, number
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.findings import Finding, findings
from flipsafe.risk.measures import Cost, budget_of
from flipsafe.risk.results import FlipResult

Labelled = tuple[str, Cell]


def headline(evaluation: Evaluation, found: Sequence[Finding]) -> list[Labelled]:
    """What was limited, the return, and the chance of passing a budget that was asked about."""
    tiles = []
    for finding in found:
        cell, outcome = spread(finding.interval, finding.show), OUTCOMES[finding.outcome]
        tag = f"limit {finding.limit}" + f": {outcome.word}" * (len(found) > 1)
        tiles.append((finding.risk.label, cell._replace(tag=tag)))
    limited = {finding.risk.column for finding in found}
    others = [m for m in evaluation.measures if m.part is None and m.column not in limited and budget_of(m)]
    others += [] if found else [Cost()]
    returns = ("return (higher is better)", spread(evaluation.returns, number))
    return [*tiles, returns, *((m.label, spread(evaluation.interval(m), m.format)) for m in others)]


def all_measures(evaluation: Evaluation) -> list[Labelled]:
    # A finding shows enough digits to tell a figure from the limit, as the verdict does.
    shown = [Finding(m, evaluation.interval(m), "not shown") for m in evaluation.measures]
    return [
        ("return", spread(evaluation.returns, number)),
        *((f.risk.label, spread(f.interval, f.show)) for f in shown),
    ]


def candidates(result: FlipResult) -> Table:
    singles, best = result.risk.constraints(), result.best_single
    weights = result.certificate.weights if result.certificate else {}
    rows = []
    for index, c in enumerate(result.candidates):
        part = f" for {singles[0].part}" if singles[0].part else ""
        notes = [] if c.level is None else [f"trained at {singles[0].format(c.level)}{part}"]
        notes += [f"threshold {c.threshold:.3g}"] if c.threshold else []
        notes += ["best single"] * (c is best)
        folders = [Path(c.checkpoint).expanduser()]
        name = Cell(f"{index + 1}. {c.checkpoint}", ", ".join(notes), folders, "shielded" * c.shielded)
        weight = Cell(f"{weights[index]:.3f}" if index in weights else "")
        rows.append(Row([name, *_scores(c.evaluation, result), weight], chosen=index in weights))
    return Table(("candidate", "return", *(single.label for single in singles), "weight"), rows)


def mixture(result: FlipResult) -> Table:
    """The mixture beside the best single policy."""
    assert result.certificate and result.validation
    shares = " + ".join(f"{number(100 * w)}% of no. {index + 1}" for index, w in result.certificate.weights.items())
    fresh, best = result.validation.evaluation, result.best_single
    name = Cell(f"mixture: {shares}", count(len(fresh), "episode"), tag="shielded" * result.validation.shielded)
    rows = [Row([name, *_scores(fresh, result)], chosen=True)]
    if best and len(result.members) > 1:
        name = Cell("best single policy", count(len(best.evaluation), "episode"), tag="shielded" * best.shielded)
        rows.append(Row([name, *_scores(best.evaluation, result)]))
    return Table(("policy", "return", *(single.label for single in result.risk.constraints())), rows)


def _scores(evaluation: Evaluation, result: FlipResult) -> list[Cell]:
    return [
        spread(evaluation.returns, number),
        *(spread(f.interval, f.show) for f in findings(evaluation, result.risk)),
    ]
