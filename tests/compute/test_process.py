"""A fit leaves the process as it found it, and goes by the limits that it runs under."""

import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from srelm import HiddenLayer, RELMClassifier, SRELMClassifier
from srelm._compute import limits as _limits
from srelm._compute.blas_threads import serial_blas
from srelm._fit.streams import Buffering
from srelm._fit.updates import learner as updates

X = np.random.default_rng(0).standard_normal((12_000, 3))
Y = X[:, 0] * X[:, 1] > 0


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def run_python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_overlapping_fits_restore_the_blas_threads():
    with threadpool_limits(2):
        before = blas_threads()
        first, second = serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_so_do_fits_in_two_threads_when_the_first_ends_first():
    before, begun, may_end, seen = blas_threads(), threading.Event(), threading.Event(), []

    def second():
        with serial_blas():
            begun.set()
            may_end.wait(30)
            seen.append(blas_threads())

    with serial_blas():
        (thread := threading.Thread(target=second)).start()
        begun.wait(30)
    may_end.set()
    thread.join()
    assert seen[0] <= {1}
    assert blas_threads() == before


def test_a_fit_may_outlive_the_main_thread(tmp_path):
    code = """
import threading, numpy as np
from srelm import RELMClassifier
def fit():
    threading.main_thread().join()
    X = np.random.default_rng(0).random((2_000, 3))
    model = RELMClassifier(300, hidden="gaussian", n_jobs=2)
    print(model.fit(X, X[:, 0] > 0.5).score(X, X[:, 0] > 0.5) > 0.9)
threading.Thread(target=fit).start()
"""
    result = run_python(code, tmp_path)
    assert result.stdout.strip() == "True", result.stderr


GROUPS = {
    "nested, version 2": (
        "0::/pod/box\n",
        {
            "pod/box/cpu.max": "max 100000",
            "pod/cpu.max": "150000 100000",
            "pod/box/memory.max": "max",
            "pod/memory.max": "3000",
            "pod/memory.stat": "anon 1000\nfile 1900\n",
        },
    ),
    "version 1, in a namespace": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": "200000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "2500",
            "memory/memory.stat": "cache 1900\ntotal_rss 500\n",
        },
    ),
}


@pytest.mark.parametrize(("membership", "files"), GROUPS.values(), ids=GROUPS)
def test_the_limits_are_those_of_the_container(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_limits, "GROUPS", tmp_path)
    monkeypatch.setattr(_limits, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert (_limits.count_cores(), _limits.bytes_available()) == (2, 2_000)
    with pytest.raises(MemoryError, match="Lower n_hidden"):
        RELMClassifier(50).fit(X[:99], Y[:99])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_the_address_space_counts(tmp_path):
    code = """
import resource, psutil
from srelm._compute.limits import bytes_available
limit = psutil.Process().memory_info().vms + 10**8
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(5e7 < bytes_available() <= 1e8)
"""
    assert run_python(code, tmp_path).stdout.strip() == "True"


def test_a_stream_that_is_mapped_read_only_predicts(tmp_path):
    model = SRELMClassifier(40, random_state=0).partial_fit(X, Y)
    joblib.dump(model, tmp_path / "m.joblib")
    mapped = joblib.load(tmp_path / "m.joblib", mmap_mode="r")
    assert_array_equal(mapped.predict_proba(X[:99]), model.predict_proba(X[:99]))


def test_a_layer_alone_needs_no_memory_for_a_gram_matrix():
    assert HiddenLayer(100_000).fit(X).transform(X[:2]).shape == (2, 100_000)


def test_looking_at_an_updated_model_does_not_solve_it(monkeypatch):
    model = RELMClassifier(20).partial_fit(X[:99], Y[:99])
    with monkeypatch.context() as patch:
        patch.setattr(Buffering, "solve", lambda *_: pytest.fail("It was solved."))
        assert {"classes_", "predict"} <= set(dir(model))
        assert "RELMClassifier" in model._repr_html_()
    model.predict(X[:1])
    assert "output_weights_" in dir(model)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_an_update_reads_its_rows_once_however_often_it_is_solved(start, monkeypatch):
    model = getattr(RELMClassifier(20, alpha=1.0), start)(X, Y)
    read, call = [], updates.Accumulator.__call__
    monkeypatch.setattr(
        updates.Accumulator, "__call__", lambda *args: read.append(len(args[1])) or call(*args)
    )
    for _ in range(5):
        model.partial_fit(X[:10], Y[:10]).predict(X[:1])
    assert [n for n in read if n < 100] == [10] * 5
