"""What only a real process shows: its imports, pipes and signals."""

import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from srelm import RELMClassifier

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes and signals")


def start(*arguments, python=(), stdout=PIPE, **settings):
    command = [sys.executable, "-P", *python, "-m", "srelm", *map(str, arguments)]
    return Popen(command, stdout=stdout, stderr=PIPE, encoding="utf-8", **settings)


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


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("command", ["predict {model} {table}", "info {model}", "--help"])
def test_a_full_disk_is_reported(command, model, table):
    arguments = [word.format(model=model, table=table) for word in command.split()]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with (
        Path("/dev/full").open("w") as full,
        start(*arguments, stdout=full, env=buffered) as process,
    ):
        assert process.communicate()[1] == "Error: No space left on device.\n"
    assert process.returncode == 1


@posix_only
def test_a_short_write_is_a_failure(model, table, tmp_path):
    import resource

    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    with (
        (tmp_path / "out").open("w") as file,
        start("predict", model, table, python=("-uB",), stdout=file, **limit) as process,
    ):
        assert process.communicate()[1] == "Error: File too large.\n"
    assert process.returncode == 1


@posix_only
def test_every_row_arrives_after_a_stop(model, long_table):
    with start("predict", model, long_table, "--proba", python=("-u",)) as process:
        begun = process.stdout.read(1_000)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        assert (begun + process.stdout.read()).count("\n") == long_table.read_text().count("\n")


def test_a_pipe_takes_any_label(tmp_path):
    RELMClassifier(5).fit([[0], [1]] * 5, ["Łódź", "Oslo"] * 5).save(tmp_path / "m")
    process = start("info", tmp_path / "m", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "'Łódź'" in process.communicate()[0]
