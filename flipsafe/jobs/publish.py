"""The last step of a job: its page, its plots, and its verdict on the console."""

from flipsafe.report import console
from flipsafe.report.findings import FlipResult, PolicyResult


def publish(result: PolicyResult) -> None:
    console.show_policy(result)
    console.show_verdict(result, result.met)


def publish_flip(result: FlipResult) -> None:
    console.show_flip(result)
