"""Compiled kernels are never stale or spoilt. Importing the modules anew stands in for another process."""

import importlib
import itertools
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import bytecode, caching

CALLEE = """
from flipsafe.envs.kernels import helper
from cached_constants import GAIN

@helper
def read(record):
    return GAIN * record["x"] + 0
"""
CALLER = """
from flipsafe.envs.kernels import kernel
import cached_callee

@kernel
def first(records):
    return cached_callee.read(records[0])
"""
RECORDS = np.array([(2.0,)], [("x", "f8")])


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def load(constants="GAIN = 1", callee=CALLEE):
        for name, text in {"cached_constants": constants, "cached_callee": callee, "cached_caller": CALLER}.items():
            (tmp_path / f"{name}.py").write_text(text)
            monkeypatch.delitem(sys.modules, name, raising=False)
        importlib.invalidate_caches()
        return importlib.import_module("cached_caller").first

    return load


def run(kernel, records=RECORDS):
    """The result, and whether it came from the cache."""
    return kernel(records), bool(kernel.stats.cache_hits)


def test_only_a_change_that_reaches_the_kernel_compiles_it_again(load, tmp_path):
    assert run(load()) == (2, False)
    assert run(load("OTHER = 5\nGAIN = 1", "# a comment\n" + CALLEE)) == (2, True)
    assert run(load("GAIN = 3")) == (6, False)
    assert run(load("GAIN = 3", CALLEE.replace("+ 0", "+ 1"))) == (7, False)
    assert len(list(tmp_path.glob("cache/*/*"))) == 1


def test_a_damaged_file_is_replaced(load, tmp_path):
    run(load())
    (file,) = tmp_path.glob("cache/*/*")
    file.write_bytes(file.read_bytes()[:-100])
    assert [run(load()), run(load())] == [(2, False), (2, True)]


def test_builds_for_two_records_by_two_processes_stay_apart(load, monkeypatch):
    wider = np.array([(9.0, 5.0)], [("pad", "f8"), ("x", "f8")])
    # Fresh processes give the same numbers to their first functions and their first record.
    monkeypatch.setattr(numba.types.Record, "mangling_args", ("Record", (0,)))
    # Too long for LLVM to copy into its caller, so it is called by name.
    callee = "import math" + CALLEE.replace("+ 0", '+ 0 * math.sin(record["x"] + {})' * 40).format(*range(40))
    for kernel, records, expected in [(load(callee=callee), RECORDS, 2), (load(callee=callee), wider, 5)]:
        monkeypatch.setattr(bytecode.FunctionIdentity, "_unique_ids", itertools.count(10**6))
        assert run(kernel, records) == (expected, False)
    kernel = load(callee=callee)
    assert [run(kernel), run(kernel, wider)] == [(2, True), (5, True)]
    assert not kernel.stats.cache_misses


def refuse(*_):
    raise PermissionError


@pytest.mark.parametrize("unwritable", [(caching._CacheLocator, "ensure_cache_path"), (Path, "write_bytes")])
def test_kernels_run_where_nothing_can_be_written(load, monkeypatch, tmp_path, unwritable):
    monkeypatch.setattr(*unwritable, refuse)
    assert run(load()) == (2, False)
    assert not list(tmp_path.rglob("*.nbc"))
