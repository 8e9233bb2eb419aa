import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pooch
import pytest

from srelm.io import _named, load_dataset

IMAGES = gzip.compress(b"\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02\x01\x02\x03\x04")
LABELS = gzip.compress(b"\0\0\x08\x01\0\0\0\x02\x07\x09")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder behind a loopback server that stands in for MNIST's host."""
    folder = tmp_path / "host" / "mnist"
    folder.mkdir(parents=True)
    md5s = []
    for (_, role), name in _named.ARCHIVES.items():
        content = IMAGES if role == "images" else LABELS
        (folder / name).write_bytes(content)
        md5s.append(hashlib.md5(content).hexdigest())
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(_named, "DOWNLOADS", {"mnist": _named.Download(url, tuple(md5s))})
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.delenv("SRELM_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder
        server.shutdown()


def test_a_download_is_cached(served):
    assert load_dataset("mnist").X.tolist() == [[1, 2], [3, 4]]
    for file in served.iterdir():
        file.unlink()
    assert load_dataset("mnist").y.tolist() == [7, 9]


def test_a_wrong_download_is_not_kept(served, tmp_path):
    (served / "train-images-idx3-ubyte.gz").write_bytes(LABELS)
    with pytest.raises(OSError, match=r"(?s)MD5.*SRELM_DATA/mnist"):
        load_dataset("mnist")
    assert not list((tmp_path / "cache" / "mnist").iterdir())


def test_local_files_come_before_a_download(served, tmp_path, monkeypatch):
    monkeypatch.setenv("SRELM_DATA", str(served.parent))
    assert load_dataset("mnist", "test").image_shape == (1, 2)
    assert not (tmp_path / "cache").exists()


def test_the_parts_of_digits_are_disjoint_and_balanced():
    train, test = load_dataset("digits"), load_dataset("digits", "test")
    assert (len(train.X), len(test.X), train.image_shape) == (1348, 449, (8, 8))
    assert not {row.tobytes() for row in train.X} & {row.tobytes() for row in test.X}
    assert np.ptp(np.bincount(test.y)) <= 3


def test_unknown_names_and_parts():
    with pytest.raises(ValueError, match="minst is neither a folder nor one of digits, mnist"):
        load_dataset("minst")
    with pytest.raises(ValueError, match="part must be"):
        load_dataset("digits", "validation")


def test_mnist(real_data):
    data = load_dataset(real_data / "mnist", "test")
    assert (data.X.shape, data.X.dtype, data.image_shape) == ((10_000, 784), "uint8", (28, 28))
    assert data.y[:5].tolist() == [7, 2, 1, 0, 4]
