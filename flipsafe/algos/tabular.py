"""The tabular algorithms, under their public name."""

from flipsafe.tabular import *  # noqa: F403
from flipsafe.tabular import __all__ as __all__
