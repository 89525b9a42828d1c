"""A comparison as spreadsheets and as a LaTeX table. Users' text stays text in both."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from flipsafe.report.compare.aggregate import Aggregate
from flipsafe.report.compare.comparison import Comparison
from flipsafe.report.compare.groups import RunGroup
from flipsafe.report.compare.runs import has_own_risk
from flipsafe.report.wording import figure, number
from flipsafe.risk.bounds import Interval

FORMULA_STARTS = ("=", "+", "-", "@")
LEADING_SETTINGS = ("task", "algo.name", "risk.name", "risk.limit")
TEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*`'"},  # after \\ some start an argument, and quotes form ligatures
    "-": "-{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
TEX_LETTERS = set(map(chr, range(0xC0, 0x100))) - set("ÐðÞþ")  # what pdfLaTeX sets with no package
TEX_START = r"""% Means over seeds, with 95% intervals. "Within" counts the seeds measured within the limit.
% The rules look best with \usepackage{booktabs}.
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}%
"""


def summary_csv(groups: Sequence[RunGroup]) -> bytes:
    """A row per group. Its settings are the leading ones, and all that are not the same for every group."""
    values: dict[str, set[str]] = {key: set() for group in groups for key in group.settings}
    for group in groups:
        for key, seen in values.items():
            seen.add(repr(group.settings.get(key)))
    keys = dict.fromkeys([*LEADING_SETTINGS, *(key for key, seen in values.items() if len(seen) > 1)])
    rows = []
    for group in groups:
        row = {key: group.settings.get(key) for key in keys} | {"seeds": len(group.runs)}
        row |= _ends("return", group.returns) | _ends("cost", group.cost) | _ends("risk", None)
        row["within_limit"] = group.within
        for own in group.limits:
            row |= _ends("risk" if own.name is None else f"risk_{own.name}", own.interval)
        rows.append(row)
    return _spreadsheet(rows)


def aggregate_csv(found: Aggregate) -> bytes:
    return _spreadsheet(
        [
            {"configuration": score.label, "tasks": len(found.tasks), "runs": score.runs}
            | _ends("normalised_return", score.returns)
            | _ends("within_limit", score.within)
            for score in found.scores
        ]
    )


def comparison_csv(comparison: Comparison) -> bytes:
    """A row per policy. Of several limits, it shows the one with the least room left."""
    numbers, rows = comparison.group_numbers(), []
    for run in comparison.runs:
        own = max(run.limits, key=lambda limit: limit.used, default=None)
        rows.append(
            {"checkpoint": run.name, "task": run.task, "group": numbers[id(run)], "episodes": run.episodes}
            | _ends("return", run.returns)
            | _ends("cost", run.cost)
            | _ends("risk", own.interval if own else None)
            | {"measure": own and own.label, "limit": own and own.limit}
            | {"verdict": "NOT met" if run.outcome == "broken" else run.outcome, "budget": run.budget}
            | _ends("violation", run.violation)
        )
    return _spreadsheet(rows)


def table_tex(groups: Sequence[RunGroup]) -> bytes:
    """A `tabular` to \\input. To fit a page, a task heads its rows, or is the row if there is one configuration."""
    by_task, own_risk = len({group.label for group in groups}) == 1, has_own_risk(group.runs[0] for group in groups)
    header = [
        "Task" if by_task else "Configuration",
        "Limit",
        "Seeds",
        "Return",
        "Cost",
        *["Risk"] * own_risk,
        "Within",
    ]
    lines = [rf"\begin{{tabular}}{{@{{}}l{'r' * (len(header) - 1)}@{{}}}}", r"\toprule", " & ".join(header) + r" \\"]
    lines += [r"\midrule"] * by_task
    for task in dict.fromkeys(group.task for group in groups):
        if not by_task:
            lines += [r"\midrule", rf"\multicolumn{{{len(header)}}}{{@{{}}l}}{{\textit{{{tex_text(task)}}}}} \\"]
        for group in (group for group in groups if group.task == task):
            limits, seeds = group.limits, len(group.runs)
            cells = [
                tex_text(task if by_task else group.label),
                _stack(tex_text(f"{own.name or ''} {own.format(own.limit)}".strip()) for own in limits),
                str(seeds),
                _tex_interval(group.returns, number),
                _tex_interval(group.cost, figure),
                *[_stack(_tex_interval(own.interval, own.format) for own in limits)] * own_risk,
                "--" if group.within is None else f"{group.within}/{seeds}",
            ]
            lines.append(" & ".join(cells) + r" \\")
    return (TEX_START + "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])).encode()


def tex_text(text: str) -> str:
    """LaTeX that sets this text and runs none of it."""

    def letter(char: str) -> str:
        if char.isspace():
            return " "
        if char.isprintable() and (char.isascii() or char in TEX_LETTERS):
            return TEX.get(char, char)
        # pdfLaTeX would stop at this character, so it gets the code point. XeLaTeX and LuaLaTeX define \Umathcode.
        code = f"(U+{ord(char):04X})"
        return rf"\ifdefined\Umathcode {char}\else {code}\fi{{}}" if char.isprintable() else code

    # Only a run of hyphens needs breaking up.
    return "".join(char if char == "-" != text[i + 1 : i + 2] else letter(char) for i, char in enumerate(text))


def _tex_interval(interval: Interval, show: Callable[[float], str]) -> str:
    mean, low, high = (tex_text(show(x)).replace("-", "$-$") for x in interval)
    if math.isnan(interval.mean):
        return "--"
    return rf"{mean} {{\scriptsize [{low}, {high}]}}" if interval.low < interval.high < math.inf else mean


def _stack(cells: Iterable[str]) -> str:
    lines = list(cells) or ["--"]
    return lines[0] if len(lines) == 1 else r"\begin{tabular}[t]{@{}r@{}}" + r" \\ ".join(lines) + r"\end{tabular}"


def _ends(name: str, interval: Interval | None) -> dict[str, Any]:
    values = interval or [math.nan] * 3
    ends = zip(("", "_low", "_high"), values, strict=True)
    return {name + end: float(x) if math.isfinite(x) else None for end, x in ends}


def _spreadsheet(rows: Sequence[dict[str, Any]]) -> bytes:
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([map(_inert, names), *([_inert(row.get(name)) for name in names] for row in rows)])
    return text.getvalue().encode("utf-8-sig", "backslashreplace")  # the mark tells Excel the encoding


def _inert(value: Any) -> Any:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) else value
