"""What only a real process shows: its imports, pipes and signals."""

import signal
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes and signals")


def start(*arguments, python=(), stdout=PIPE):
    command = [sys.executable, "-P", *python, "-m", "srelm", *map(str, arguments)]
    return Popen(command, stdout=stdout, stderr=PIPE, text=True)


@pytest.fixture(scope="module")
def long_table(table):
    header, body = table.read_text().split("\n", 1)
    path = table.with_name("long.csv")
    path.write_text(f"{header}\n{body * 400}")
    return path


def test_predict_starts_without_scikit_learn(model, table):
    output, imports = start("predict", model, table, python=("-X", "importtime")).communicate()
    assert output.startswith("prediction")
    assert "numpy" in imports
    assert "sklearn" not in imports


@posix_only
def test_a_closed_pipe_ends_quietly(model, long_table):
    with start("predict", model, long_table, "--proba") as process:
        assert process.stdout.readline().startswith("prediction")
        process.stdout.close()
        assert process.stderr.read() == ""


@posix_only
def test_ctrl_c_ends_quietly(model, long_table):
    # A child inherits an ignored SIGINT, as in a background job, but not a handler.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with start("predict", model, long_table, "--proba") as process:
        signal.signal(signal.SIGINT, previous)
        process.stdout.readline()  # The rest fills the pipe, so the command cannot end first.
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("", 130)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_reported(model, table):
    with (
        Path("/dev/full").open("w") as full,
        start("predict", model, table, stdout=full) as process,
    ):
        assert process.communicate()[1] == "Error: No space left on device.\n"
    assert process.returncode == 1
