"""Files are taken apart and sealed again here by the specification, not by srelm's own code."""

import hashlib
import json
import pickle
import random
import struct
import tracemalloc

import numpy as np
import pytest

from benchmarks import twin
from srelm._format.file import read_model, write_model
from srelm._format.upgrade import VERSION
from tests.format.examples import make_model

KINDS = ["dense", "columns", "conv", "exits"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.srelm"


def saved(model, path):
    write_model(model, path)
    return path.read_bytes()


def unseal(data):
    (length,) = struct.unpack_from("<I", data, 12)
    header = json.loads(data[24 : 24 + length], parse_constant=pytest.fail)  # Strict JSON.
    return header, bytearray(data[24 + length : -32])


def seal(header, arrays, version=VERSION):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    body = b"\x89SRELM\r\n" + struct.pack("<IIQ", version, len(text), len(arrays)) + text + arrays
    return body + hashlib.sha256(body).digest()


def read(data, path):
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten in place.
    path.write_bytes(data)
    return read_model(path)


def test_the_specification_is_enough_to_read_and_write(path):
    model = make_model()
    header, arrays = unseal(saved(model, path))
    for entry in header["arrays"]:
        array = np.ndarray(entry["shape"], entry["dtype"], arrays, order=entry["order"])
        arrays = arrays[array.nbytes :]
        if entry["path"] == ["network", "exits", 0, "coef"]:
            coef = array
    assert not arrays
    assert np.array_equal(coef, model.network.exits[0].coef)
    assert read(seal(*unseal(saved(model, path))), path).head.TASK == "classification"


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", pickle.dumps({}), b"\x89SRELM\n" + bytes(99)])
def test_a_foreign_file(data, path):
    with pytest.raises(ValueError, match=r"m\.srelm is not an srelm model"):
        read(data, path)


def test_a_newer_file(path):
    with pytest.raises(ValueError, match=r"m\.srelm is in version 999 .* Upgrade srelm"):
        read(seal(b"anything", b"", version=999), path)


def test_a_file_of_any_other_length(path):
    data = saved(make_model(), path)
    for length in [*range(8, 40), *range(40, len(data), 13), len(data) - 1]:
        with pytest.raises(ValueError, match=r"m\.srelm is damaged: it is cut off"):
            read(data[:length], path)
    with pytest.raises(ValueError, match="too long"):
        read(data + b"\n", path)


def test_a_flipped_bit_in_any_byte(path):
    data, rng = saved(make_model("conv"), path), random.Random(0)
    for position in range(len(data)):
        flipped = bytearray(data)
        flipped[position] ^= 1 << rng.randrange(8)
        with pytest.raises(ValueError, match=r"m\.srelm is (damaged|not an srelm|in version)"):
            read(flipped, path)


def one_array(dtype, *shape):
    entry = {"path": ["a"], "dtype": dtype, "shape": shape, "order": "C"}
    return {"model": {"a": None}, "arrays": [entry]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x89SRELM\r\n" + struct.pack("<IIQ", 1, 2**31, 0), "limit of 64 MiB"),
        (b"\x89SRELM\r\n" + struct.pack("<IIQ", 1, 2, 2**63), "cut off"),
        (seal(one_array("<f8", 2**20, 2**20), b""), "limit of 64 GiB"),
        (seal(one_array("<f8", 2**30), bytes(8)), "do not add up"),
        (seal(one_array("<U500000000", 1), bytes(4)), "do not add up"),
        (seal(one_array("<f8", -1, -1), bytes(8)), "no valid shape"),
        (seal(one_array("|O", 1), bytes(8)), "cannot hold"),
        (seal(one_array("|b1", 1), b"\2"), "not of type bool"),
        (seal(one_array("<U1", 1), b"\xff" * 4), "not of type <U1"),
        (seal(b"[" * 100_000, b""), "header is invalid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_false_claims_are_refused_without_allocating(data, message, path):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read(data, path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model["network"]["layer"].pop("order"), r"missing .*\['order'\]"),
        (lambda model: model.update(dropout=0.5), r"unknown fields, \['dropout'\]"),
        (lambda model: model.update(task="regression", flat=True), "exactly one output"),
        (lambda model: model.update(feature_names="abcdefghijkl"), "list of strings"),
        (lambda model: model.update(classes=[1, 2, 3]), "classes is given twice"),
        (lambda model: model.update(intake={"pictures": {"image_shape": [2, 2]}}), "The intake"),
        (lambda model: model.update(image_shape=[2, 2, 1]), "image_shape .* does not match"),
        (lambda model: model.update(image_shape=[-4, -3, 1]), "image_shape .* does not match"),
    ],
)
def test_an_inconsistent_model_is_named(edit, message, path):
    header, arrays = unseal(saved(make_model(), path))
    edit(header["model"])
    with pytest.raises(ValueError, match=message):
        read(seal(header, arrays), path)


ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 12, 2**31, 10**30, 1.0, float("nan"), [], {}, [1], [[]]),
    *("", "F", "rbf", "relu", "regression", "multilabel", "float64", "bias", "gain", "coef"),
    *("<i8", "<f8", "<u8", "<i4", "|u1", "|i1", "<U2", "|S8", "<M8[s]", "<M8[0s]", "<m8[x]"),
]


def slots(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from slots(value)


def mutate(header, arrays, rng):
    (parent, key), (other, other_key) = rng.sample(list(slots(header)), 2)
    match rng.randrange(5):
        case 0:
            del parent[key]
        case 1:
            parent[key] = json.loads(json.dumps(other[other_key]))
        case 2:
            first, second = rng.sample(header["arrays"], 2)
            first["path"], second["path"] = second["path"], first["path"]
        case 3:
            start = rng.randrange(len(arrays) - 8)
            arrays[start : start + 8] = rng.choice([b"\xff" * 8, bytes(8), rng.randbytes(8)])
        case 4:
            parent[key] = rng.choice(ODD_VALUES)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sealed_mutant_is_refused_or_sound(kind, path):
    labels = np.array(["a", b"b", np.int8(3)], object)
    data = saved(make_model(kind, **({"classes": labels} if kind == "conv" else {})), path)
    rng, refusals = random.Random(kind), []
    for _ in range(1000):
        header, arrays = unseal(data)
        mutate(header, arrays, rng)
        try:
            model = read(seal(header, arrays), path)
        except ValueError as error:
            refusals.append(str(error))
            continue
        with np.errstate(all="ignore"):
            outputs = twin.outputs(model.network, np.ones((2, model.network.n_features)))
        assert outputs.shape == (2, 3)
        if model.head.TASK == "classification":
            assert model.head.classes[outputs.argmax(axis=1)].shape == (2,)
            assert (model.head.sharpness.shape, model.head.sharpness.dtype) == ((3,), float)
    assert 500 < len(refusals) < 950
    assert all("m.srelm is damaged: " in refusal for refusal in refusals)
