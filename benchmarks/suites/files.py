"""Users' own files: scanned digits, a table with text columns, and a long CSV file."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image

from benchmarks.harness import data_folder, table
from srelm._typing import Array
from srelm.io import load_dataset

PEERS = ("scikit-learn", "pandas", "pillow")
COMMAND = (sys.executable, "-m", "srelm")
N_SCANS = 5_000
N_SPLITS = 5
ROW_COUNTS = (100_000, 1_000_000)


def srelm(*arguments: object) -> str:
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def accuracy(model: Path, data: object, *options: str) -> float:
    return 100 * json.loads(srelm("evaluate", model, data, "--json", *options))["accuracy"]


def as_scan(digit: Array, rng: np.random.Generator) -> Image.Image:
    """An MNIST digit 3 to 10 times the size, anywhere on grainy, unevenly lit paper."""
    side = round(28 * rng.uniform(3, 10))
    height, width = (side * rng.uniform(1, 1.6, 2)).astype(int)
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    page = Image.new("L", (width, height))
    page.paste(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC), (left, top))
    paper = rng.uniform(190, 235) + np.linspace(-1, 1, width) * rng.uniform(-15, 15)
    grey = paper + (rng.uniform(0, 80) - paper) * np.asarray(page) / 255
    grain = rng.integers(-4, 5, grey.shape, dtype=np.int8)
    return Image.fromarray((grey + grain).clip(0, 255).astype(np.uint8))


def scanned_digits(folder: Path) -> str:
    model, rng = folder / "mnist.srelm", np.random.default_rng(0)
    srelm("train", "mnist", "-o", model)
    test = load_dataset("mnist", "test")
    chosen = rng.choice(len(test.X), N_SCANS, replace=False)
    images, labels = test.X[chosen].reshape(-1, 28, 28), test.y[chosen]
    np.savez(folder / "originals.npz", X=images, y=labels)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = folder / "scans" / str(label) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        as_scan(image, rng).save(path, quality=75)
    loss = accuracy(model, folder / "originals.npz") - accuracy(model, folder / "scans", "--digit")
    return (
        f"Redrawn as JPEGs and read with `--digit`, {N_SCANS:,} test digits lose {loss:.2f} points."
    )


def credit_table(folder: Path) -> str:
    import pandas as pd
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import train_test_split

    frame = pd.read_csv(data_folder() / "tabular" / "crx.csv")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    scores = []
    for seed in range(N_SPLITS):
        parts = train_test_split(frame, test_size=0.3, random_state=seed, stratify=frame["class"])
        for name, part in zip(("train", "test"), parts, strict=True):
            part.to_csv(folder / f"{name}.csv", index=False)
        srelm("train", folder / "train.csv", "-o", folder / "crx.srelm")
        train, test = ((part.drop(columns="class"), part["class"]) for part in parts)
        peer = HistGradientBoostingClassifier(random_state=seed).fit(*train).score(*test)
        scores.append((accuracy(folder / "crx.srelm", folder / "test.csv"), 100 * peer))
    names = ("`srelm train`, no options", "`HistGradientBoostingClassifier`")
    rows = [
        (name, f"{column.mean():.1f}", f"{column.std(ddof=1):.1f}")
        for name, column in zip(names, np.transpose(scores), strict=True)
    ]
    return table((f"`crx.csv`, {N_SPLITS} splits", "Mean accuracy, %", "Standard deviation"), rows)


def time_and_memory(*arguments: object) -> tuple[float, float]:
    """A command's seconds, and the most resident megabytes seen in it."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([*COMMAND, *map(str, arguments)]) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, peak / 1e6


def long_table(folder: Path) -> str:
    source, model = data_folder() / "tabular" / "crx.csv", folder / "long.srelm"
    srelm("train", source, "-o", model)
    header, *lines = source.read_text().splitlines(keepends=True)
    costs = []
    for n_rows in ROW_COUNTS:
        with (folder / "long.csv").open("w") as file:
            file.write(f"id,{header}")
            file.writelines(f"{row},{lines[row % len(lines)]}" for row in range(n_rows))
        output = folder / "predictions.csv"
        costs.append(time_and_memory("predict", model, file.name, "--id", "id", "-o", output))
    rows = [
        (f"{n_rows:,} rows", f"{seconds:.2f}", f"{seconds / costs[0][0]:.1f}x", f"{memory:.0f}")
        for n_rows, (seconds, memory) in zip(ROW_COUNTS, costs, strict=True)
    ]
    return table(("`srelm predict`", "Seconds", "Ratio", "Peak memory, MB"), rows)


def run() -> str:
    with TemporaryDirectory() as folder:
        parts = (scanned_digits, credit_table, long_table)
        return "\n\n".join(part(Path(folder)) for part in parts)
