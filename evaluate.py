"""The same as `flipsafe evaluate`."""

from flipsafe.cli import run

if __name__ == "__main__":
    run("evaluate")
