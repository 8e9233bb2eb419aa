"""Every kernel that the machine runs, against the NumPy twin. `.ci/kernels` runs this file too."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import twin
from srelm._core import kernel as _kernel
from srelm._core.structs import Struct
from srelm._network import PRECISIONS, AffineNodes, ColumnNodes, Layer, RadialNodes, Scaling
from srelm._network.packing.layout import Layout
from srelm._network.parts import MAX_BYTE_INPUTS
from srelm._nodes.family import round_weights
from srelm._serving import engine
from srelm._serving.engine import Engine, Projector
from srelm._serving.packing import pack
from srelm._statistics import byte_products
from tests.network.networks import ACTIVATIONS, KINDS, draw_cascade, draw_case, with_readout

TOLERANCES = {"float32": 2e-5, "float64": 1e-13}


@pytest.fixture(autouse=True, params=list(_kernel.supported_kernels()))
def kernel(request, monkeypatch):
    monkeypatch.setenv("SRELM_KERNEL", request.param)
    return request.param


def affine_layer(weights, activation="identity", stages=()):
    ones = np.ones(len(weights))
    return Layer.of(AffineNodes(weights, ones, 0 * ones, activation), stages)


def outputs(network, X, n_threads=1):
    return Engine(network, n_threads).map(lambda y: y, X)


def assert_near(actual, expected, precision):
    tolerance = TOLERANCES[precision] * max(1, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_the_forced_kernel_is_used(kernel):
    assert _kernel.current_kernel().name == kernel


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_the_twin(kind, precision):
    for activation in ACTIVATIONS:
        for seed in range(2):
            network, X = draw_case(kind, activation, seed)
            if seed and kind != "conv_bytes":  # whose levels would tip on inexact sums
                X = X + (np.arange(len(X)) % 3 == 0)[:, None] * 0.25  # Some rows are not bytes.
            H = Projector(network.layer, precision)(X)
            assert H.dtype == precision
            assert_near(H, twin.hidden(network.layer, X), precision)
            network = replace(network, precision=precision)
            assert_near(outputs(network, X), twin.outputs(network, X), precision)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_does_not_depend_on_its_batch(kind, precision):
    for activation in ("relu", "rbf"):
        network, X = draw_case(kind, activation, 2)
        rng = np.random.default_rng(0)
        X = rng.permuted(np.resize(X, (415, X.shape[1])), axis=0).astype(float)
        X[::7] /= 3
        runner = Engine(replace(network, precision=precision), 1)
        whole = runner.map(np.copy, X)
        every_height = [slice(n, 2 * n) for n in range(1, engine.TILE_ROWS + 2)]
        for span in (slice(0, 1), *every_height, slice(380, 415)):
            np.testing.assert_array_equal(runner.map(np.copy, X[span]), whole[span])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("seed", range(6))
def test_blocks_and_exits_agree_with_the_twin(seed, precision):
    network, X = draw_cascade(seed)
    assert set(twin.exits_taken(network, X)) == {0, 1, 2, 3}
    assert_near(Projector(network.layer, precision)(X), twin.hidden(network.layer, X), precision)
    network = replace(network, precision=precision)
    assert_near(outputs(network, X), twin.outputs(network, X), precision)


@pytest.mark.parametrize("seed", range(2))
def test_a_row_takes_its_exit_whatever_its_batch(seed):
    network, X = draw_cascade(seed)
    X = X.astype(float)
    X[::7] /= 3  # These are refused as bytes, some only at a later block.
    runner, rows = Engine(network, 1), np.random.default_rng(0).integers(len(X), size=2_100)
    alone = np.vstack([runner.map(np.copy, row[None]) for row in X])
    np.testing.assert_array_equal(runner.map(np.copy, X[rows]), alone[rows])


def test_columns_that_were_pruned_are_skipped_but_still_checked():
    scaling = Scaling.of_all(np.arange(5.0), np.full(5, 2.0), np.arange(5) == 3)
    layer = Layer.of(ColumnNodes.identity(5), [scaling]).take(np.array([3, 1]))
    X = np.array([[1e300, 2, 0, 4, 0]])
    assert_near(Projector(layer, "float32")(X), np.array([[np.arcsinh(2), 2]]), "float32")
    X[0, 4] = np.nan
    with pytest.raises(ValueError, match="nan in row 0, column 4"):
        Projector(layer, "float32")(X)


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[...] = X
    return moved


@pytest.mark.parametrize("kind", ["float", "scaled", "local", "conv"])
def test_dtype_and_layout_change_nothing(kind):
    network, X = draw_case(kind, "tanh", 3)
    runner = Engine(network, 1)
    expected = runner.map(np.copy, X)
    for dtype in ("uint8", "float32", "float64", "int16", ">f8", "float16"):
        typed = X.astype(dtype)
        layouts = [
            np.asfortranarray(typed),
            typed.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
            typed[::-1, ::-1].copy()[::-1, ::-1],
            np.frombuffer(typed.tobytes(), dtype).reshape(X.shape),  # read-only
            unaligned(typed),
        ]
        for layout in layouts:
            np.testing.assert_array_equal(runner.map(np.copy, layout), expected)
    repeated = np.broadcast_to(X[0], (5, X.shape[1]))
    np.testing.assert_array_equal(runner.map(np.copy, repeated), expected[[0] * 5])


@pytest.mark.parametrize("n_inputs", [4, 1043, MAX_BYTE_INPUTS])
def test_the_projection_of_bytes_is_exact_at_the_extremes(n_inputs):
    rng = np.random.default_rng(0)
    weights = np.array([[63], [-63], [63]], np.int8).repeat(n_inputs, axis=1)
    weights[2] = rng.integers(-63, 64, n_inputs)
    X = np.full((3, n_inputs), 255, np.uint8)
    X[1], X[2] = 1, rng.integers(0, 256, n_inputs)
    H = Projector(affine_layer(weights), "float32")(X)
    np.testing.assert_array_equal(H, (X.astype(np.int64) @ weights.T).astype(np.float32))


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_short_sums_are_exact_at_their_limit_and_not_used_past_it(sign, excess):
    weights = np.full((1, 700), sign, np.int8)
    weights[0, 300] += sign * excess
    assert Layout("float32", 16, on_bytes=True).has_short_sums(weights) == (not excess)
    H = Projector(affine_layer(weights), "float32")(np.full((7, 700), 255, np.uint8))
    np.testing.assert_array_equal(H, 255 * sign * (700 + excess))


@pytest.mark.parametrize("n_inputs", [1, 7, 256, 900])
def test_rounded_weights_have_short_sums_and_keep_their_direction(n_inputs):
    weights = np.random.default_rng(0).normal(0.3, 1, (40, n_inputs))
    rounded = round_weights(weights)
    assert Layout("float32", 16, on_bytes=True).has_short_sums(rounded)
    lengths = np.linalg.norm(weights, axis=1) * np.linalg.norm(rounded / 1, axis=1)
    assert ((weights * rounded).sum(axis=1) > 0.96 * lengths).all()


def test_rows_too_wide_for_integer_sums_do_not_wrap():
    n_inputs = MAX_BYTE_INPUTS + 4
    layer = affine_layer(np.full((1, n_inputs), 63, np.int8))
    H = Projector(layer, "float32")(np.full((1, n_inputs), 255, np.uint8))
    assert H[0, 0] == pytest.approx(255 * 63 * n_inputs, rel=0.01)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_keep_their_error_bounds(activation, precision):
    rng = np.random.default_rng(0)
    magnitudes = 10 ** rng.uniform(-12, 17, 8000) * rng.choice([-1, 1], 8000)
    a = np.r_[np.linspace(-45, 45, 24000), np.linspace(-4, 4, 32000), magnitudes]
    a = a.astype(precision).reshape(-1, 64)
    ones, zeros = np.ones(64), np.zeros(64)
    if activation == "rbf":
        nodes = RadialNodes(AffineNodes(np.eye(64, dtype="f"), ones, zeros, "identity"), zeros)
        expected = np.exp(np.minimum(a.astype(np.longdouble), 0))
    else:
        nodes = ColumnNodes(64, np.arange(64), ones, zeros, activation)
        expected = twin.ACTIVATIONS[activation](a.astype(np.longdouble))
    H = Projector(Layer.of(nodes), precision)(a)
    error = np.abs(H - expected)
    bound = {"identity": 0, "relu": 0, "cosine": 4 + np.abs(a)}.get(activation, 4)
    assert np.all(error <= bound * np.finfo(precision).eps)
    if activation not in ("identity", "relu"):
        assert np.abs(H).max() <= 1 + 4 * np.finfo(precision).eps


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("kind", KINDS)
def test_nan_and_infinity_are_refused(kind, value):
    network, X = draw_case(kind, "sigmoid", 4)
    X = np.resize(X, (30, X.shape[1])).astype(np.float32)
    X[17, -1] = value
    message = f"NaN or infinity: {value} in row 17, column {X.shape[1] - 1}"
    if network.layer.takes_padding and np.isnan(value):
        X[17], message = value, "Row 17 of X has no samples in channel 0"
    with pytest.raises(ValueError, match=message):
        outputs(network, X)
    with pytest.raises(ValueError, match=message):
        Projector(network.layer, "float32")(X)


def test_rows_beyond_float32_fall_to_float64_or_are_refused():
    network, X = draw_case("bytes", "relu", 5)
    X = np.resize(X, (3, X.shape[1])) + 1.0
    X[1] *= 1e60
    np.testing.assert_allclose(outputs(network, X)[1], twin.outputs(network, X)[1], rtol=1e-11)
    with pytest.raises(ValueError, match=r"Row 1 of X.*overflows the model's float32"):
        Projector(network.layer, "float32")(X)
    with pytest.raises(ValueError, match=r"Row 1 of X.*overflows the model's float64"):
        outputs(network, X * 1e120)


def test_extreme_units_keep_their_precision():
    network, X = draw_case("scaled", "relu", 6)
    expected = twin.outputs(network, X)
    (readout,), (block,) = network.exits, network.layer.blocks
    for unit in (1e-200, 1e200):
        rescaled = with_readout(network, readout.coef * unit, readout.intercept * unit)
        assert_near(outputs(rescaled, X) / unit, expected, "float32")

    (scaling,) = block.stages
    bounds = None if scaling.bounds is None else scaling.bounds + 1e9
    scaling = replace(scaling, offset=scaling.offset + 1e9, bounds=bounds)
    shifted = replace(network, layer=Layer.of(block.nodes, [scaling]))
    assert_near(outputs(shifted, X + 1e9), expected, "float32")

    network, X = draw_case("float", "relu", 6)
    nodes = network.layer.blocks[0].nodes
    tiny = replace(network, layer=Layer.of(replace(nodes, gain=nodes.gain * 1e60)))
    assert_near(outputs(tiny, X * 1e-60), twin.outputs(network, X), "float64")


def test_packing_groups_nodes_that_share_their_zeros():
    rng = np.random.default_rng(0)
    windows = rng.permutation(np.arange(256) % 8)
    weights = (np.arange(128) // 16 == windows[:, None]).astype(np.int8)
    (block,) = pack(affine_layer(weights), Layout("float32", 32, True))["blocks"]
    assert np.bitwise_count(block["nodes"]["used"]).ravel().tolist() == [4] * 8


def test_structs_are_filled_by_name():
    layer, X = affine_layer(np.array([[1, 2], [3, 4]], np.float32)), np.ones((1, 2))
    kernel, H = _kernel.current_kernel(), np.empty((1, 2), np.float32)
    packed = pack(layer, Layout("float32", kernel.panel_width("float32"), False))
    (block,) = packed["blocks"]
    block["nodes"] = nodes = Struct("srelm_affine", **dict(reversed(block["nodes"].items())))
    kernel.bind(packed, "float32")(X, H)
    assert H.tolist() == [[3, 7]]
    nodes["gains"] = nodes.pop("gain")
    with pytest.raises(TypeError, match=r"srelm_affine has missing or unknown.*'gain', 'gains'"):
        kernel.bind(packed, "float32")(X, H)


def test_only_small_offsets_move_into_the_bias():
    scaling = Scaling.of_all(
        np.array([0.5, 1e6, 0.5]), np.full(3, 2.0), np.array([False, False, True])
    )
    weights = np.array([[1, 2, 3], [-4, 5, 6]], np.float32)
    layer = affine_layer(weights, stages=[scaling])
    (block,) = pack(layer, Layout("float32", 32, False))["blocks"]
    assert block["stages"][0]["fields"]["offset"].tolist() == [0, 1e6, 0.5]
    X = np.array([[0, 1e6, 0], [1, 1e6 + 0.01, 1]])
    assert_near(Projector(layer, "float32")(X), twin.hidden(layer, X), "float32")


def test_projector_writes_only_its_slice():
    network, X = draw_case("local", "relu", 7)
    projector = Projector(network.layer, "float32")
    whole = np.full((len(X) + 2, network.layer.n_nodes), -1, np.float32)
    projector(X, out=whole[1:-1])
    np.testing.assert_array_equal(whole[1:-1], projector(X))
    assert np.all(whole[[0, -1]] == -1)
    for wrong in (whole, whole[1:-1].astype(np.int32)):
        with pytest.raises(ValueError, match="out must be a float32 array"):
            projector(X, out=wrong)


@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (64, 96), (301, 211), (40_001, 5)])
def test_the_gram_product_of_bytes_is_exact(shape):
    if not byte_products.byte_gram_available():
        pytest.skip("this kernel leaves it to BLAS")
    Q = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Q[:, 0], Q[:, 1:2] = 255, 0
    gram = np.full((shape[1], shape[1]), 0.5)
    byte_products.ByteGram().add(Q, gram, 2)
    np.testing.assert_array_equal(np.tril(gram), np.tril(Q.T.astype(float) @ Q + 0.5))


@pytest.mark.parametrize("width", [1, 31, 64, 333])
def test_to_bytes_rounds_and_clips(width):
    rng = np.random.default_rng(width)
    low, step = rng.normal(size=width).astype("f"), rng.uniform(0.01, 0.1, width).astype("f")
    low[0], step[0] = 0, 1
    H = (low + step * rng.integers(-50, 600, (23, width)) / 2).astype("f")
    out = np.empty(H.shape, np.uint8)
    byte_products.to_bytes(H, low, step, out)
    np.testing.assert_array_equal(out, np.clip(np.round((H - low) / step), 0, 255))


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 17, 5), (131, 64, 3), (2_100, 211, 11)])
def test_thin_products_with_bytes(shape):
    (n_rows, n_nodes, n_outputs), rng = shape, np.random.default_rng(shape)
    Q, rows = rng.integers(0, 256, (50, n_nodes), np.uint8), rng.integers(50, size=n_rows)
    coef, R = rng.normal(size=(n_outputs, n_nodes)), rng.integers(-2, 3, (n_rows, n_outputs))
    assert_near(byte_products.bytes_times(Q, rows, coef, 2), Q[rows] @ coef.T, "float32")
    np.testing.assert_array_equal(byte_products.times_bytes(R, Q, rows, 2), R.T @ Q[rows])
