"""Raw rows of `adult` to probabilities, on one thread, beside LightGBM: records, frames, a file."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.harness import data_folder, table
from srelm import Predictor, SRELMClassifier
from srelm._cli import main

PEERS = ("lightgbm", "pandas", "pyarrow")
N_TRAINING_ROWS, N_BATCH_ROWS, N_ROUNDS = 15_000, 100_000, 5
N_RECORDS, N_FRAMED_RECORDS = 3_000, 50

Record = dict[str, Any]


def race(ways: list[Callable[[Any], object]], inputs: list[Any]) -> list[float]:
    """Each way's least CPU seconds for one input. They take turns, and so meet the same noise."""
    best = [np.inf] * len(ways)
    for _ in range(N_ROUNDS):
        for index, way in enumerate(ways):
            start = time.process_time()
            for each in inputs:
                way(each)
            best[index] = min(best[index], (time.process_time() - start) / len(inputs))
    return best


class Peer:
    """LightGBM's default model with its own categories, called through the bare booster."""

    def __init__(self, X: pd.DataFrame, y: pd.Series) -> None:
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        self.types = dict(X.select_dtypes("category").dtypes)
        self.booster = LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y).booster_
        self.codes = dict.fromkeys(X) | {
            name: {word: code for code, word in enumerate(dtype.categories)}
            for name, dtype in self.types.items()
        }

    def frame(self, X: pd.DataFrame) -> Any:
        # The booster itself brings each column to training's categories.
        return self.booster.predict(X.astype(dict.fromkeys(self.types, "category")), num_threads=1)

    def record_by_frame(self, record: Record) -> Any:
        columns = {
            name: pd.Categorical([cell], dtype=self.types[name]) if name in self.types else [cell]
            for name, cell in record.items()
        }
        return self.booster.predict(pd.DataFrame(columns), num_threads=1)

    def record_by_hand(self, record: Record) -> Any:
        row = [
            record[name] if codes is None else codes.get(record[name], np.nan)
            for name, codes in self.codes.items()
        ]
        return self.booster.predict(np.array([row], float), num_threads=1)

    def file(self, source: Path, output: Path) -> None:
        X = pd.read_csv(source, dtype=dict.fromkeys(self.types, "category"))
        probabilities = self.booster.predict(X, num_threads=1)
        result = {"prediction": probabilities > 0.5, "p0": 1 - probabilities, "p1": probabilities}
        pd.DataFrame(result).to_csv(output, index=False, float_format="%.6g")


def run() -> str:
    X = pd.read_csv(data_folder() / "mixed" / "adult.csv.gz").sample(frac=1, random_state=0)
    y, train, test = X.pop("income"), slice(N_TRAINING_ROWS), slice(N_TRAINING_ROWS, None)
    batch = X[test].sample(N_BATCH_ROWS, replace=True, random_state=0)
    is_known = [batch[name].isin(X[train][name]) for name in X.select_dtypes(exclude="number")]
    known = batch[np.all(is_known, axis=0)]  # pandas warns of any other category.
    records = json.loads(known[:N_RECORDS].to_json(orient="records"))
    peer = Peer(X[train], y[train])
    with TemporaryDirectory() as folder:
        model, source, output, theirs = (Path(folder, name) for name in ("m", "a.csv", "b", "c"))
        SRELMClassifier(random_state=0).fit(X[train], y[train]).save(model)
        serve = Predictor.load(model).predict_proba
        batch.to_csv(source, index=False)
        command = ["predict", str(model), str(source), "-o", str(output), "--proba", "--threads=1"]
        ways = [lambda _: main(command, standalone_mode=False), lambda _: peer.file(source, theirs)]
        of_file = race(ways, [None])
    own, by_hand = race([serve, peer.record_by_hand], records)
    (by_frame,) = race([peer.record_by_frame], records[:N_FRAMED_RECORDS])
    costs = [
        ("One dict; LightGBM through a frame, µs", 1e6, own, by_frame),
        ("One dict; LightGBM behind a hand-written encoder, µs", 1e6, own, by_hand),
        (f"A frame of {N_BATCH_ROWS:,} rows, ms", 1e3, *race([serve, peer.frame], [batch])),
        ("Those rows from CSV to CSV; LightGBM with pandas, ms", 1e3, *of_file),
    ]
    aucs = (roc_auc_score(y[test], p) for p in (serve(X[test])[:, 1], peer.frame(X[test])))
    return table(
        ("`adult`", "srelm", "LightGBM", "Ratio"),
        [
            *(
                (n, f"{unit * a:,.1f}", f"{unit * b:,.1f}", f"{b / a:.1f}x")
                for n, unit, a, b in costs
            ),
            ("Test AUC, %", *(f"{100 * auc:.1f}" for auc in aucs), ""),
        ],
    )
