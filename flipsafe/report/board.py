from flipsafe.storage.board import Board  # noqa: F401
