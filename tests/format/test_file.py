import os
import subprocess
import sys
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from srelm._format import container
from srelm._format.file import MODEL, read_model, write_model
from srelm._format.outputs import open_output
from srelm._model.heads import LabelHead, QuantityHead
from tests.format.examples import assert_same, make_model

OLD = container.MAGIC + b"old"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.srelm"


def round_trip(model, path):
    write_model(model, path)
    return read_model(path)


@pytest.mark.parametrize("kind", ["dense", "columns", "conv"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"head": LabelHead(np.full(3, 2.0))},
        {"head": QuantityHead(), "feature_names": None},
    ],
)
def test_a_model_comes_back_as_it_was(kind, changes, path):
    model = make_model(kind, **changes)
    assert_same(round_trip(model, path), model)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([-1, 0, 2**62]),
        np.array([0, 1, 2**64 - 1], np.uint64),
        np.array([0, 1, 2], np.uint8),
        np.array([0, 1, 2], np.float16),
        np.array([False, True, True]),
        np.array(["", "007", "数字\U0001f600"], "U9"),
        np.array(["", "007", "NA"], "T"),
        np.array([b"", b"a\0b", b"\xff"]),
        np.array(["2020-01-01", "2021-06-01", "NaT"], "M8[ns]"),
        np.array([1, 2, 3], "m8[15m]"),
        np.array(["None", "nul\0", "\udc80"], object),
        np.array([True, 10**30, 1.0], object),
        np.array([b"\xff\0", float("inf"), np.str_("a")], object),
        np.array([np.int16(1), np.float32(0.1), np.datetime64(1, "ns")], object),
        np.array([date(2020, 1, 2), datetime(2020, 1, 2), datetime(1, 2, 3, tzinfo=UTC)], object),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_classes_keep_their_type(classes, path):
    assert_same(round_trip(make_model(classes=classes), path).head.classes, classes)


def test_training_holds_any_tree_of_values_and_arrays(path):
    square = np.arange(36.0).reshape(6, 6)
    training = {
        "arrays": [square, square.T, square[::2, ::-3], np.empty((0, 3)), square > 7],
        "path": {"": [None, [], {}, True, -(10**40), 0.1, np.inf, -np.inf, np.nan, "NaN"]},
    }
    loaded = round_trip(make_model(training=training), path).training
    assert_same(loaded, training)
    assert loaded["arrays"][1].flags.f_contiguous
    assert all(array.flags.writeable and array.flags.aligned for array in loaded["arrays"])


def test_tuples_scalars_and_byte_orders_become_plain(path):
    training = {"a": (np.int8(1), np.float32(0.5), np.True_), "b": np.arange(3, dtype=">i4")}
    expected = {"a": [1, 0.5, True], "b": np.arange(3, dtype=np.int32)}
    assert_same(round_trip(make_model(training=training), path).training, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training": {"weights": {0: 1.0}}}, "training.weights has keys that are not strings"),
        ({"training": {"a": [print]}}, "training.a.0 is a builtin_function"),
        ({"training": {"a": np.array([None])}}, "training.a has type"),
        ({"training": {"a": np.zeros((1,) * 9)}}, "limit of 8 dimensions"),
        ({"training": {"a": np.broadcast_to(0.0, 2**34)}}, "limit of 64 GiB"),
        ({"classes": np.array([Decimal(1), 2, 3])}, "is a Decimal"),
    ],
)
def test_what_would_not_come_back_is_not_saved(changes, message, path):
    with pytest.raises(ValueError, match=f"Cannot save .*m.srelm: .*{message}"):
        write_model(make_model(**changes), path)
    assert not list(path.parent.iterdir())


def test_a_header_that_could_not_be_read_is_not_written(path, monkeypatch):
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 100)
    with pytest.raises(ValueError, match="header is over the limit"):
        write_model(make_model(), path)


@pytest.mark.parametrize("view", [np.asarray, np.transpose, np.fliplr])
def test_a_large_array_is_never_copied_whole(view, path):
    gram = view(np.arange(2000.0**2).reshape(2000, 2000))
    tracemalloc.start()
    try:
        write_model(make_model(training={"gram": gram}), path)
        _, writing = tracemalloc.get_traced_memory()
        loaded = read_model(path)
        _, reading = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert writing < 0.5 * gram.nbytes
    assert reading < 1.1 * gram.nbytes
    assert np.array_equal(loaded.training["gram"], gram)


def test_an_interrupted_write_leaves_the_old_file_and_no_other(path):
    path.write_bytes(OLD)
    with pytest.raises(KeyboardInterrupt), open_output(path, MODEL) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == OLD


def write_in_child(path, then):
    script = f"""
import os, sys
from srelm._format.file import MODEL
from srelm._format.outputs import open_output
with open_output(sys.argv[1], MODEL) as file:
    {then}
"""
    command = [sys.executable, "-c", script, path]
    return subprocess.run(command, cwd=path.parent, capture_output=True, text=True)


def test_a_killed_write_leaves_the_old_file(path):
    path.write_bytes(OLD)
    child = write_in_child(path, "file.write(b'new'); file.flush(); os._exit(9)")
    assert child.returncode == 9
    assert path.read_bytes() == OLD


@posix
def test_running_out_of_room_leaves_the_old_file_and_no_other(path):
    path.write_bytes(OLD)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    child = write_in_child(path, f"{limit}; file.write(bytes(100))")
    assert f"File too large: '{path}'" in child.stderr.splitlines()[-1]
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == OLD


@pytest.mark.parametrize("name", ["missing/m.srelm", "m.srelm/m.srelm", "."])
def test_an_unwritable_path_fails_on_entry_under_its_own_name(name, path):
    path.touch()
    with pytest.raises(OSError) as caught, open_output(path.parent / name, MODEL):
        pytest.fail("The block ran.")
    assert caught.value.filename == str(path.parent / name)


@posix
def test_links_and_permissions_survive(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with open_output(link, MODEL) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o600


@posix
def test_a_pipe_is_written_to_not_replaced(path):
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with open_output(path, MODEL) as file:
            file.write(b"new")
        assert reader.read() == b"new"
    assert path.is_fifo()
