"""A setting for the processes that flipsafe owns. A Python caller's process is left alone."""

import gc


def collect_less_often() -> None:
    """While torch and Matplotlib load, full garbage collections find nothing and take a sixth of a short job."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)
