import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import dense_data, text_data
from threadpoolctl import threadpool_info, threadpool_limits

from separatrix import LogisticRegression
from separatrix.runtime.threads import in_parallel, own_threads, split, thread_count


def fit_large(n_jobs=None):
    """Large enough that every pass is split between threads."""
    problems = [dense_data(60_000, 20), dense_data(3000, 200, 4), text_data(8000, 20_000)]
    return [LogisticRegression(n_jobs=n_jobs).fit(*each).coef_.tobytes() for each in problems]


@pytest.fixture(scope="module")
def alone():
    return fit_large(n_jobs=1)


def test_concurrent_callers_get_the_lone_answer_and_blas_is_given_back(alone):
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(fit_large, [None, 2, -1, None])) == [alone] * 4
        assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_the_same_answer(alone):
    fit_large()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_large).get(120) == alone


def test_a_joblib_worker_gets_the_same_answer():
    X, y = dense_data(60_000, 20)
    fits = joblib.Parallel(2)(joblib.delayed(LogisticRegression().fit)(X, y) for _ in range(2))
    np.testing.assert_array_equal(fits[1].coef_, LogisticRegression().fit(X, y).coef_)


def test_limits_on_threads(monkeypatch):
    with own_threads(1):
        assert thread_count() == 1
    with own_threads(10_000):
        assert thread_count() <= joblib.cpu_count()
    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
        assert thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert thread_count() == 1


@given(st.integers(1, 10_000), st.floats(0, 100))
def test_blocks_cover_everything_once(length, seconds):
    items = range(length)
    assert [item for block in split(length, seconds) for item in items[block]] == list(items)


def test_an_error_in_any_block_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda item: 1 / (item - 37), range(100))
    assert in_parallel(lambda a: sum(in_parallel(abs, [a, -a])), range(9)) == list(range(0, 18, 2))


def test_ctrl_c_ends_a_fit_and_leaves_the_estimator_unfitted():
    program = """
import numpy as np
from separatrix import LogisticRegression
random = np.random.default_rng(0)
X, y = random.normal(size=(20_000, 800)).cumsum(axis=1), random.integers(30, size=20_000)
model = LogisticRegression(C=1e6, tol=0, verbose=1)
try:
    model.fit(X, y)
except KeyboardInterrupt:
    print("interrupted", [name for name in vars(model) if name.endswith("_")])
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        process.stderr.read(1)  # the progress bar has begun
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == b"interrupted []\n"
