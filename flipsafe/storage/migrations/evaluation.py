"""Reads the evaluation.json of version 1, which named neither its task nor its limit."""

from typing import Any

from flipsafe.risk.measures import Window, budget_of, rebuild_risk


def upgrade_evaluation(summary: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The content in today's form. `settings` are the run's, by dotted key.

    Version 1 took the cap of its bounds from the episodes themselves, so its figures carry over, but no verdict.
    """
    if "limits" in summary:
        return summary
    limits, outcome = [], "not checked"
    if "risk.name" in settings:
        risk = rebuild_risk({key[5:]: value for key, value in settings.items() if key.startswith("risk.")})
        figures = summary["window"][str(risk.horizon)] if isinstance(risk, Window) else summary[risk.column]
        if budget_of(risk) not in (None, summary["budget"]):
            figures, outcome = dict.fromkeys(figures), "other budget"
        about = {"name": None, "label": risk.label, "probability": risk.probability, "limit": risk.limit}
        limits.append(about | figures | {"verdict": outcome})
    return summary | {"task": settings.get("env.id", "unknown task"), "limits": limits, "outcome": outcome}
