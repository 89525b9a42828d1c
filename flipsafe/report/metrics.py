from flipsafe.storage.metrics import METRICS, read_metrics  # noqa: F401
