import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import pytest

import separatrix
import separatrix.objective.losses

PROGRAM = """
import numpy as np
from separatrix.objective.probabilities import _two_classes, probabilities
print(probabilities(np.zeros((1, 1)), False)[0, 0], sum(_two_classes.stats.cache_hits.values()))
"""


@pytest.fixture
def install(tmp_path):
    source = Path(separatrix.__file__).parent
    return shutil.copytree(source, tmp_path / "separatrix", ignore=shutil.ignore_patterns("*.pyc"))


def start(install, cache, stderr=subprocess.PIPE):
    environment = os.environ | {"PYTHONPATH": str(install.parent), "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def finish(process):
    out, errors = process.communicate()
    assert not errors
    probability, hits = out.split()
    return float(probability), int(hits)


def test_an_edit_to_an_inlined_file_is_never_served_stale(install, tmp_path):
    assert finish(start(install, tmp_path / "cache")) == (0.5, 0)
    assert finish(start(install, tmp_path / "cache")) == (0.5, 1)
    inlined = install / "runtime/intrinsics.py"
    inlined.write_text(
        inlined.read_text().replace("(1.0 + exp_neg_abs(x))", "(3.0 + exp_neg_abs(x))")
    )
    assert finish(start(install, tmp_path / "cache")) == (0.25, 0)


def test_nowhere_to_write_only_costs_a_compile(install, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder under a file
    before = set(install.rglob("*"))
    assert finish(start(install, tmp_path / "file/cache")) == (0.5, 0)
    assert all("__pycache__" in path.parts for path in set(install.rglob("*")) - before)


def test_processes_share_an_empty_cache_and_mend_a_damaged_one(install, tmp_path):
    cache = tmp_path / "cache"
    assert [finish(p)[0] for p in [start(install, cache) for _ in range(3)]] == [0.5] * 3
    (entry,) = cache.glob("*/*/*")
    sound = entry.read_bytes()
    code = sound.index(b"\x7fELF") + 64 if b"\x7fELF" in sound else len(sound) // 2
    for damaged in (sound[:100], sound[:code] + bytes(512) + sound[code + 512 :]):
        entry.write_bytes(damaged)
        assert finish(start(install, cache)) == (0.5, 0)
        assert finish(start(install, cache)) == (0.5, 1)


def test_a_terminal_is_told_of_compilation(install, tmp_path):
    screen, terminal = pty.openpty()
    finish(start(install, tmp_path / "cache", stderr=terminal))
    assert b"compiling" in os.read(screen, 1000)
    os.close(screen), os.close(terminal)


def test_other_peoples_named_tuples_keep_their_fields():
    class Theirs(NamedTuple):
        value: float
        slope: float

    assert numba.njit(lambda pair: pair.value + pair.slope)(Theirs(1.0, 2.0)) == 3
