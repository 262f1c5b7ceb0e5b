import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")

SAVING = """
import os, signal, sys
import separatrix
model = separatrix.Hyperplane([1.0])
separatrix.save(model, "old.model")
assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
separatrix.save(model, "new.model")
"""


def test_a_save_that_is_terminated_leaves_nothing(tmp_path):
    assert (
        subprocess.run([sys.executable, "-c", SAVING], cwd=tmp_path).returncode == -signal.SIGTERM
    )
    assert os.listdir(tmp_path) == ["old.model"]


def test_a_command_that_is_terminated_leaves_no_copy_of_its_input(tmp_path):
    command = [
        sys.executable,
        "-m",
        "separatrix",
        "fit",
        "-",
        "--target",
        "y",
        "--out",
        "new.model",
    ]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdin=subprocess.PIPE) as child:
        child.stdin.write(b"x,y\n" + b"1,2\n" * 50_000)
        child.stdin.flush()
        while child.poll() is None and not list(tmp_path.glob("*/input")):
            time.sleep(0.01)
        child.terminate()
        assert child.wait(60) == -signal.SIGTERM
    assert not os.listdir(tmp_path)
