"""Every kernel that the machine runs, against the NumPy twin. `.ci/kernels` runs this file too."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import twin
from srelm._model.network import ACTIVATIONS, PRECISIONS, Convolution, Layer, Network, Scaling
from srelm._serving import engine
from srelm._serving.engine import Engine, Projector
from srelm._serving.packing import MAX_BYTE_INPUTS, pack

KINDS = ("float", "scaled", "bytes", "local", "columns", "conv", "conv_float", "conv_columns")
TOLERANCES = {"float32": 2e-5, "float64": 1e-13}


@pytest.fixture(autouse=True, params=list(engine._supported_kernels()))
def kernel(request, monkeypatch):
    monkeypatch.setenv("SRELM_KERNEL", request.param)
    return request.param


def draw_weights(rng, shape, integer):
    if integer:
        return rng.integers(-63, 64, shape).astype(np.int8)
    return rng.normal(0, 36, shape).astype(np.float32)


def draw_case(kind, activation, seed):
    """A network of odd sizes, and rows of bytes with runs of zeros."""
    rng = np.random.default_rng([KINDS.index(kind), ACTIVATIONS.index(activation), seed])
    n_features = n_inputs = int(rng.choice([1, 3, 17, 64, 255, 257, 530]))
    n_nodes = int(rng.choice([1, 15, 33, 128, 161, 700]))
    convolution = scaling = None
    spread = 100
    if kind.startswith("conv"):
        size, pool, stride, channels = map(int, rng.integers(1, [8, 5, 5, 4]))
        height, width = map(int, size + pool - 1 + rng.integers(0, [7, 19]))
        shape = (rng.choice([1, 7, 24, 37]), size, size, channels)
        filters = draw_weights(rng, shape, kind != "conv_float")
        bias = rng.normal(0, 1000, len(filters))
        convolution = Convolution((height, width, channels), filters, bias, pool, stride)
        n_features, n_inputs = height * width * channels, int(np.prod(convolution.output_shape))
        n_nodes = min(n_nodes, 161)
    if kind in ("scaled", "conv_float"):
        offset, scale = rng.uniform(0, 100, n_features), rng.uniform(0.5, 1, n_features)
        scaling = Scaling(offset, scale, rng.random(n_features) < 0.3)
    weights = columns = None
    if kind.endswith("columns"):
        columns = rng.integers(0, n_inputs, n_nodes)
    else:
        weights = draw_weights(rng, (n_nodes, n_inputs), kind in ("bytes", "local"))
        spread *= 36 * n_inputs**0.5
    if kind == "local":
        distance = np.arange(n_inputs) - rng.integers(0, n_inputs, (n_nodes, 1))
        weights[np.abs(distance) > 20] = 0
    gain, bias = rng.normal(0, 1 / spread, n_nodes), rng.normal(0, 1, n_nodes)
    metric = rng.uniform(0, 1e-4 / n_inputs, n_inputs) if activation == "rbf" else None
    layer = Layer(
        n_features, activation, gain, bias, weights, columns, metric, scaling, convolution
    )
    n_outputs = rng.choice([1, 2, 5, 11])
    coef = rng.normal(0, n_nodes**-0.5, (n_outputs, n_nodes))
    X = rng.integers(0, 256, (rng.choice([1, 2, 7, 19, 43]), n_features), np.uint8)
    X[:, np.arange(n_features) % 50 > 30] = 0
    X[rng.random(X.shape) < rng.choice([0, 0.9])] = 0
    return Network(layer, coef, rng.normal(size=n_outputs)), X


def outputs(network, X, n_threads=1):
    return Engine(network, n_threads).map(lambda y: y, X)


def assert_near(actual, expected, precision):
    tolerance = TOLERANCES[precision] * max(1, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_the_forced_kernel_is_used(kernel):
    assert engine.kernel_name() == kernel


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_the_twin(kind, precision):
    for activation in ACTIVATIONS:
        for seed in range(2):
            network, X = draw_case(kind, activation, seed)
            if seed:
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
    H = Projector(Layer(n_inputs, "identity", np.ones(3), np.zeros(3), weights), "float32")(X)
    np.testing.assert_array_equal(H, (X.astype(np.int64) @ weights.T).astype(np.float32))


def test_rows_too_wide_for_integer_sums_do_not_wrap():
    n_inputs = MAX_BYTE_INPUTS + 4
    layer = Layer(
        n_inputs, "identity", np.ones(1), np.zeros(1), np.full((1, n_inputs), 63, np.int8)
    )
    H = Projector(layer, "float32")(np.full((1, n_inputs), 255, np.uint8))
    assert H[0, 0] == pytest.approx(255 * 63 * n_inputs, rel=0.01)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_keep_their_error_bounds(activation, precision):
    rng = np.random.default_rng(0)
    magnitudes = 10 ** rng.uniform(-12, 17, 8000) * rng.choice([-1, 1], 8000)
    a = np.r_[np.linspace(-45, 45, 24000), np.linspace(-4, 4, 32000), magnitudes]
    a = a.astype(precision).reshape(-1, 64)
    metric = np.zeros(64) if activation == "rbf" else None
    layer = Layer(64, activation, np.ones(64), np.zeros(64), columns=np.arange(64), metric=metric)
    H = Projector(layer, precision)(a)
    error = np.abs(H - twin.ACTIVATIONS[activation](a.astype(np.longdouble)))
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
    for unit in (1e-200, 1e200):
        rescaled = Network(network.layer, network.coef * unit, network.intercept * unit)
        assert_near(outputs(rescaled, X) / unit, expected, "float32")

    scaling = replace(network.layer.scaling, offset=network.layer.scaling.offset + 1e9)
    shifted = replace(network, layer=replace(network.layer, scaling=scaling))
    assert_near(outputs(shifted, X + 1e9), expected, "float32")

    network, X = draw_case("float", "relu", 6)
    tiny = replace(network, layer=replace(network.layer, gain=network.layer.gain * 1e60))
    assert_near(outputs(tiny, X * 1e-60), twin.outputs(network, X), "float64")


def test_packing_groups_nodes_that_share_their_zeros():
    rng = np.random.default_rng(0)
    windows = rng.permutation(np.arange(256) % 8)
    weights = (np.arange(128) // 16 == windows[:, None]).astype(np.int8)
    plan = pack(Layer(128, "relu", np.ones(256), np.zeros(256), weights), "float32", True, 32)
    assert np.bitwise_count(plan.nodes.used).ravel().tolist() == [4] * 8


def test_only_small_offsets_move_into_the_bias():
    scaling = Scaling(np.array([0.5, 1e6, 0.5]), np.full(3, 2.0), np.array([False, False, True]))
    weights = np.array([[1, 2, 3], [-4, 5, 6]], np.float32)
    layer = Layer(3, "identity", np.full(2, 0.1), np.ones(2), weights, scaling=scaling)
    assert pack(layer, "float32", False, 32).offset.tolist() == [0, 1e6, 0.5]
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
    if not engine.byte_gram_available():
        pytest.skip("this kernel leaves it to BLAS")
    Q = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Q[:, 0], Q[:, 1:2] = 255, 0
    gram = np.full((shape[1], shape[1]), 0.5)
    engine.add_byte_gram(Q, gram, 2)
    np.testing.assert_array_equal(np.tril(gram), np.tril(Q.T.astype(float) @ Q + 0.5))


@pytest.mark.parametrize("width", [1, 31, 64, 333])
def test_to_bytes_rounds_and_clips(width):
    rng = np.random.default_rng(width)
    low, step = rng.normal(size=width).astype("f"), rng.uniform(0.01, 0.1, width).astype("f")
    low[0], step[0] = 0, 1
    H = (low + step * rng.integers(-50, 600, (23, width)) / 2).astype("f")
    out = np.empty(H.shape, np.uint8)
    engine.to_bytes(H, low, step, out)
    np.testing.assert_array_equal(out, np.clip(np.round((H - low) / step), 0, 255))
