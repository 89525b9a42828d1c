"""The same as `flipsafe train`."""

from flipsafe.cli import run

if __name__ == "__main__":
    run("train")
