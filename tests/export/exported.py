"""Compile a model's export to C, and call it through driver.c.

SRELM_CC is the compiler with its options, and SRELM_EMULATOR what runs its programs, if anything.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from srelm import Predictor
from srelm._export.c import to_c

COMPILER = shlex.split(os.environ.get("SRELM_CC", "cc"))
EMULATOR = shlex.split(os.environ.get("SRELM_EMULATOR", ""))
STRICT = shlex.split(
    "-std=c99 -pedantic -Werror -Wall -Wextra -Wshadow -Wconversion -Wdouble-promotion -Wvla "
    "-Wfloat-equal -Wcast-qual -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wwrite-strings"
)
# What a header may declare, and the macro that tells the driver so.
OPTIONAL = {
    f"model_{name}(": f"-DHAS_{name.upper()}"
    for name in (
        *("run_bytes", "run_int16", "probabilities", "winner", "threshold", "encode", "moment"),
        *("is_familiar", "push"),
    )
} | {"const char * const model_labels": "-DHAS_TEXT_LABELS"}


def compile_c(*arguments, folder):
    if "SRELM_CC" not in os.environ and not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    command = [*COMPILER, *STRICT, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")


def build(*arguments, folder):
    """The command that runs the program."""
    result = compile_c(*arguments, "-I.", "-o", "program", "-lm", folder=folder)
    assert result.returncode == 0, result.stderr[:3000]
    return [*EMULATOR, folder / "program"]


class Exported:
    def __init__(self, model, folder, real="double"):
        self.predictor = Predictor(model)
        if real == "double":
            self.predictor.export_c(folder / "model.c", real)
        else:  # Random networks have no units, so the check of those is left out.
            for suffix, text in zip("ch", to_c(model, "model", real), strict=True):
                (folder / f"model.{suffix}").write_text(text, "ascii")
        self.n_features, self.n_outputs = model.network.n_features, model.network.n_outputs
        self.header = (folder / "model.h").read_text("ascii")
        macros = [macro for text, macro in OPTIONAL.items() if text in self.header]
        self.takes_bytes = "-DHAS_RUN_BYTES" in macros
        driver = Path(__file__).with_name("driver.c")
        self.command = build(*macros, f"-Dnumber_t={real}", "model.c", driver, folder=folder)

    def call(self, job, data=b""):
        result = subprocess.run([*self.command, job], input=data, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()[:3000]
        return result.stdout

    def numbers(self, job, data):
        return np.frombuffer(self.call(job, np.asarray(data, float).tobytes()))

    def texts(self, job):
        items = self.call(job).split(b"\0")[:-1]
        return [item.replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass") for item in items]

    def run(self, X, job="run"):
        columns = self.numbers(job, X).reshape(len(X), -1)
        taken, outputs, winner, confidence, probabilities = np.hsplit(
            columns, np.cumsum([1, self.n_outputs, 1, 1])
        )
        return SimpleNamespace(
            taken=taken.ravel().astype(bool),
            outputs=outputs,
            winner=winner.ravel().astype(int),
            confidence=confidence.ravel(),
            probabilities=probabilities,
        )

    def encode(self, records, bare=False):
        """What it returns for each list of cells, and the rows."""
        data = b""
        for cell in (cell for record in records for cell in record):
            if isinstance(cell, tuple):  # a day and a second
                data += np.array([cell[0], -3 - cell[1]], float).tobytes()
            elif isinstance(cell, str | bytes):
                text = cell if isinstance(cell, bytes) else cell.encode(errors="surrogatepass")
                text = text.replace(b"\0", b"\xc0\x80")
                data += np.array([0.0, len(text)]).tobytes() + text
            else:
                data += np.array([cell, -1 - bare], float).tobytes()
        columns = np.frombuffer(self.call("encode", data)).reshape(len(records), -1)
        return columns[:, 0].astype(int).tolist(), columns[:, 1:]
