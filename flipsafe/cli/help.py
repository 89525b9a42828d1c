"""What a command's `--help` says."""

from textwrap import fill

from flipsafe.conf.store import BASES, GROUPS, options

HEADERS = {
    "train": """Train one policy within a risk limit, then measure it on fresh episodes.

  flipsafe train algo=cpo env=SafetyPointGoal1-v0 risk.limit=25 steps=1e7 out=runs/cpo
  flipsafe train --config-name benchmark hydra/launcher=joblib

{choices}""",
    "evaluate": """Measure a saved policy or mixture on fresh episodes, with 95% intervals.

  flipsafe evaluate checkpoint=runs/cpo episodes=1000 seed=1 out=runs/cpo-eval
  flipsafe evaluate 'checkpoint=[runs/a,runs/b]'
  flipsafe evaluate checkpoint=runs/sweep env.backend=official episodes=100 out=runs/sweep-official
  flipsafe evaluate checkpoint=runs/cpo risk.limit=10 env.hazards=12
  flipsafe evaluate checkpoint=runs/shielded threshold=off
  flipsafe evaluate checkpoint=my_module:act env=SafetyPointGoal1-v0 risk=chance risk.limit=5%

The task and the risk are the checkpoint's, unless you change them.""",
    "compare": """Make a table and learning curves from the stored evaluations of a sweep's runs.

  flipsafe compare runs=runs/grid out=runs/grid-table""",
    "flip": """Train at several risk levels, mix the best two policies, and certify the mixture's risk.

  flipsafe flip env=SafetyPointGoal1-v0 risk=chance risk.limit=0.1 levels=6 out=runs/flip
  flipsafe flip 'candidates=[runs/a,runs/b]' risk=chance risk.limit=0.1 out=runs/mix

{choices}
coin:   episode, step
launcher: local, ray""",
    "export": """Write a policy, a shielded policy or a mixture as ONNX.

  flipsafe export checkpoint=runs/flip out=policy.onnx""",
    "parity": """Check a native task against the official simulator on this machine.

  flipsafe parity env=SafetyCarGoal1-v0""",
    "tabular": """Run the tabular experiments on almost-sure constraints, and plot them.

  flipsafe tabular out=runs/tabular""",
}

KEYS = """--cfg job prints the config, -m sweeps (seed=0,1,2), --hydra-help lists Hydra's other flags.
Set any key as key=value. A null is chosen for the task. Numbers may be written 1e7, 10M or 1%.
--config-name mine.yaml reads keys from a file."""


def command_help(command: str) -> str:
    lines = ["env:    a Safety-Gymnasium id, Planning2D-v0, SafePendulum-v0, or my_module:MyEnv-v0"]
    for group in GROUPS:
        own = ", or my_module:MyClass" if group in BASES else ""
        lines.append(fill(f"{group + ':':8}{', '.join(options(group))}{own}", 100, subsequent_indent=" " * 8))
    return HEADERS[command].format(choices="\n".join(lines)) + "\n\n" + KEYS
