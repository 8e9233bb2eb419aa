import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from srelm.io import load_dataset, read_idx

CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
IMAGES = np.arange(24, dtype="u1").reshape(4, 2, 3)
LABELS = np.array([3, 1, 4, 1], dtype="u1")


def header(code, *shape):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


def idx(array):
    big_endian = array.astype(array.dtype.newbyteorder(">"))
    return header(CODES[array.dtype.str[1:]], *array.shape) + big_endian.tobytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("dtype", CODES)
def test_every_element_type(tmp_path, dtype, pack):
    array = (np.arange(-12, 12) * 1001.5).astype("i4" if dtype[0] != "f" else dtype).astype(dtype)
    array = array.reshape(2, 3, 4)
    (tmp_path / "a").write_bytes(pack(idx(array)))
    read = read_idx(tmp_path / "a")
    np.testing.assert_array_equal(read, array, strict=True)
    assert read.flags.writeable


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a valid IDX"),
        (b"<html>404</html>", "begins with"),
        (idx(IMAGES)[:9], "within its header"),
        (idx(IMAGES)[:-1], "cut off"),
        (idx(IMAGES) + b"\0", "holds more"),
        (gzip.compress(idx(IMAGES))[:-3], "cut off"),
        (header(8, *[1] * 9) + b"\0", "9 dimensions"),
        (header(8, 2**32 - 1, 2**32 - 1), "past the limit"),
        (header(8, 0, 2**32 - 1, 2**32 - 1, 2**32 - 1), "past the limit"),
        (header(8, 2**30), "more than it holds"),
        (gzip.compress(header(8, 2**30)), "more than it holds"),
        (gzip.compress(header(8, 1) + bytes(2**24)), "holds more"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_without_allocating(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"bad .*{message}|bad is {message}"):
            read_idx(tmp_path / "bad")
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_fuzzed_files_are_refused_or_read_exactly(tmp_path, pack):
    rng = np.random.default_rng(0)
    path, n_refused = tmp_path / "fuzzed", 0
    for _ in range(600):
        shape = rng.integers(1, 4, rng.integers(1, 4))
        array = rng.integers(0, 99, shape).astype(rng.choice(list(CODES)))
        content = bytearray(pack(idx(array)))
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(len(content) + 1)
            content[start : start + rng.integers(3)] = rng.bytes(rng.integers(3))
        path.write_bytes(content)
        try:
            read = read_idx(path)
        except ValueError:
            n_refused += 1
        else:  # Plain IDX has no checksum, so a changed value is just another valid file.
            assert idx(read) == (content if pack is bytes else idx(array))
    assert 300 < n_refused < 600


@pytest.mark.parametrize(
    "pattern",
    [
        "t10k-{}-idx{}-ubyte",
        "t10k-{}.idx{}-ubyte",
        "t10k-{}-idx{}-ubyte.gz",
        "T10K-{}.IDX{}-UBYTE",
        "emnist-digits-test-{}-idx{}-ubyte",
        "t10k-{0}-idx{1}-ubyte/t10k-{0}.idx{1}-ubyte",
    ],
)
def test_names_that_unpackers_give(tmp_path, pattern):
    for role, array in ("images", IMAGES), ("labels", LABELS):
        path = tmp_path / pattern.format(role, array.ndim)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(idx(array))
        path.with_name(f"._{path.name}").write_bytes(b"macOS resource fork")
    data = load_dataset(tmp_path, "test")
    np.testing.assert_array_equal(data.X, IMAGES.reshape(4, 6))
    np.testing.assert_array_equal(data.y, LABELS)
    assert data.image_shape == (2, 3)
    with pytest.raises(ValueError, match="no train images"):
        load_dataset(tmp_path, "train")


def test_inconsistent_folders(tmp_path):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx(IMAGES))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(LABELS[:3]))
    with pytest.raises(ValueError, match=r"4 rows, but labels of shape \(3,\)"):
        load_dataset(tmp_path)
    (tmp_path / "other-train-images-idx3-ubyte").write_bytes(idx(IMAGES))
    with pytest.raises(ValueError, match="several data sets"):
        load_dataset(tmp_path)
