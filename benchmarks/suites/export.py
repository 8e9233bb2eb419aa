"""Exported C on single rows of MNIST, beside the CNN."""

import ctypes
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, helper

from benchmarks import cnn
from benchmarks.firmware import shell
from benchmarks.harness import table, time_each_row
from benchmarks.runtimes import in_onnx_runtime
from srelm import Predictor, SRELMClassifier
from srelm._typing import Array
from srelm.io import load_dataset

PEERS = ("onnxruntime", "torch")
MODELS = {
    "No options": {},
    "`early_exit=False`": {"early_exit": False},
    '`hidden="local", n_keep=256`': {"hidden": "local", "n_keep": 256},
}
COMPILERS = ("gcc", "clang")
N_ROUNDS = 10
CALLER = """#include "model.h"
static model_workspace work;
int label(const uint8_t *row) {
    double outputs[MODEL_N_OUTPUTS];
    return model_run_bytes(row, &work, outputs) ? model_winner(outputs) : -1;
}
"""


def compiled(compiler: str, folder: Path) -> Callable[[Array], int]:
    options = "-O3 -march=native -shared -fPIC"
    shell(f"{compiler} {options} caller.c model.c -lm -o {compiler}.so", folder)
    label = ctypes.CDLL(str(folder / f"{compiler}.so")).label
    return lambda X: label(X.tobytes())


def doing_nothing(graph: ModelProto) -> ModelProto:
    """The same input and output with no work between them, to show what the call itself costs."""
    inputs, outputs = graph.graph.input, graph.graph.output
    body = helper.make_graph([helper.make_node("Shape", ["X"], ["label"])], "call", inputs, outputs)
    return helper.make_model(body, opset_imports=graph.opset_import, ir_version=graph.ir_version)


def run() -> str:
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    graph = cnn.float_graph(cnn.train(cnn.DESIGNS["mnist"], train.X, train.y, 0))
    graphs = graph, cnn.int8_graph(graph, train.X[:1_000]), doing_nothing(graph)
    runners, n_changed = [in_onnx_runtime(each, 1) for each in graphs], 0
    for settings in MODELS.values():
        model = SRELMClassifier(**settings, image_shape=(28, 28), random_state=0)
        predictor = Predictor(model.fit(train.X, train.y)._model)
        with tempfile.TemporaryDirectory() as place:
            predictor.export_c((folder := Path(place)) / "model.c")
            (folder / "caller.c").write_text(CALLER)
            exports = list(map(partial(compiled, folder=folder), COMPILERS))
        labels = predictor.predict(test.X)
        n_changed += sum(np.sum(list(map(each, test.X)) != labels) for each in exports)
        runners += [*exports, predictor.predict]

    rounds = np.array_split(test.X, N_ROUNDS)
    seconds = [[np.mean(time_each_row(each, X)) for each in runners] for X in rounds]
    reals, integers, call, *ours = 1e6 * np.mean(seconds, axis=0)
    work = min(reals, integers) - call
    rows = [
        [name, *(f"{t:.1f} **{work / t:.2f}x**" for t in times)]
        for name, times in zip(MODELS, np.reshape(ours, (len(MODELS), -1)), strict=True)
    ]
    compilers = [f"{name} {shell(f'{name} -dumpversion').strip()}" for name in COMPILERS]
    return "\n\n".join(
        [
            table(["MNIST, µs for one row", *compilers, "`Predictor`"], rows),
            f"The CNN takes {reals:.1f} µs in float32 and {integers:.1f} µs in int8, of which "
            f"{call:.1f} µs is the call. Exported labels that differ from `Predictor`'s: "
            f"{n_changed} of {len(test.y) * len(MODELS) * len(COMPILERS):,}.",
        ]
    )
