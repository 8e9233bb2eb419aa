"""`srelm train-reader`, on a typeface and with little effort."""

import gzip
import struct

import numpy as np
import pytest
from PIL import Image
from scipy.special import logsumexp

from srelm import Predictor, load
from srelm._handwriting import training
from srelm._handwriting.lattice import Lattice, Lattices
from srelm.io import read_digits
from tests.forms.typeface import cell, field, glyph, run

Y = np.arange(600) % 10


@pytest.fixture
def mnist(tmp_path):
    (folder := tmp_path / "mnist").mkdir()
    for name, array in {"images-idx3": np.array(list(map(glyph, Y))), "labels-idx1": Y}.items():
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        content = header + array.astype(np.uint8).tobytes()
        (folder / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    return folder


def save_writer(folder, digits=range(10)):
    for digit in digits:
        (folder / str(digit)).mkdir(parents=True)
        Image.fromarray(cell(digit)).save(folder / str(digit) / "a.png")


def test_a_reader_is_trained_on_a_folder_and_an_archive_of_writers(mnist, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "EFFORT", training.Effort(150, 250, 40, 5))
    save_writer(tmp_path / "writers" / "anna")
    X = [cell(digit, seed=n) for n, digit in enumerate(Y[:20])]
    np.savez(tmp_path / "more.npz", X=X, y=Y[:20], writer=np.arange(20) // 10)
    sources, path = [tmp_path / "writers", tmp_path / "more.npz"], tmp_path / "reader.srelm"
    run("train-reader", *sources, "--mnist", mnist, "-o", path)
    reader = Predictor.load(path)
    assert read_digits(field("40258"), reader, None)[::2] == ("40258", True)
    assert any(row[0].startswith("Fields") for row in run("info", path))
    with pytest.raises(ValueError, match="is a reader of fields"):
        load(path)
    with pytest.warns(UserWarning, match="75 held-out rows are too few"):
        assert not read_digits(field("40258"), reader).accepted


@pytest.mark.parametrize(
    ("writers", "message"),
    [
        ({"a": range(10), "b": range(10)}, "3 writers or more"),
        ({"a": range(10), "b": range(10), "c": range(9)}, "c has too few pictures of the digit 9"),
        ({".": range(2)}, "is not at WRITER/DIGIT/PICTURE"),
    ],
)
def test_writers_that_cannot_serve_are_refused(writers, message, mnist, tmp_path):
    for name, digits in writers.items():
        save_writer(tmp_path / "writers" / name, digits)
    arguments = tmp_path / "writers", "--mnist", mnist, "-o", tmp_path / "reader.srelm"
    assert message in run("train-reader", *arguments, status=1)


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_of_paths_is_that_of_a_full_search_and_has_its_gradient(seed):
    rng, ends = np.random.default_rng(seed), np.array([[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]])
    paths, truths = [[0, 2, 4], [0, 3], [1, 4]], [[1, 0, -1, 1, 0], [0, -1, -1, -1, 1]]
    lattices = Lattices([Lattice(np.zeros((5, 1)), ends, np.array(each)) for each in truths])
    outputs = rng.normal(size=(10, 2))
    loss, gradient = lattices.loss(outputs)
    every = logsumexp([logsumexp(outputs[path], axis=1).sum() for path in paths])
    true = np.logaddexp(outputs[0, 1] + outputs[3, 1], outputs[1, 0] + outputs[4, 0])
    assert loss == pytest.approx(every - true)  # The second field has no true path.
    step = 1e-6 * rng.normal(size=outputs.shape)
    assert lattices.loss(outputs + step)[0] - loss == pytest.approx(np.vdot(gradient, step), 1e-3)
