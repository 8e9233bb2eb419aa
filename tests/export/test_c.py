"""Exported C, against the NumPy twin and `Predictor`. `.ci/kernels` runs this file too."""

import os
import re
import shutil
import subprocess
import unicodedata
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from sklearn.datasets import load_digits

from benchmarks import twin
from srelm import Predictor, RELMClassifier
from srelm._encoding.columns import Column, Notation
from srelm._encoding.intake import TableIntake
from srelm._export.c_categories import PLAIN_RANGES, is_plain
from srelm._format.file import read_model
from srelm._model.heads import QuantityHead
from srelm._model.model import Model
from srelm._network import PRECISIONS, AffineNodes, ColumnNodes, Layer, Network
from srelm._network.codegen.runs import group_by_runs
from srelm._network.exits import in_byte_steps
from srelm.io import windows
from tests.export.exported import EMULATOR, Exported, build, compile_c
from tests.format.examples import make_model
from tests.format.test_saved_models import FILES, assert_close, each, expectations
from tests.network.networks import (
    ACTIVATIONS,
    KINDS,
    classifier,
    draw_cascade,
    draw_case,
    with_readout,
)
from tests.serving.test_unfamiliar_signals import FAULTS, waves

# Each turn compiles a program. Two cover both precisions, and more add other activations.
N_TURNS = 4 if "SRELM_SLOW" in os.environ else 2
TOLERANCES = {"float32": 2e-5, "float64": 1e-13}
AWKWARD_TEXTS = (
    *('"; int x = "', "*/ #error /*", "back\\", "two\nlines", "??/", "%n%s", "$name ${f}"),
    *("----\n", "数字\t7", "nul\0inside", "\udc80", "x" * 5_000),
)


@pytest.fixture
def export(tmp_path):
    return lambda model, real="double": Exported(model, tmp_path, real)


def passing_on(n_features, n_outputs=1):
    """A network whose outputs are its first inputs."""
    ones = np.ones(n_outputs)
    nodes = ColumnNodes(n_features, np.arange(n_outputs), ones, 0 * ones, "identity")
    return Network.of(Layer.of(nodes), np.eye(n_outputs), 0 * ones)


def table_model(*columns, **options):
    intake = TableIntake(columns, **options)
    return Model(passing_on(intake.n_features), QuantityHead(), intake=intake)


def assert_matches_twin(exported, network, X):
    for job in ["run", "run_bytes"][: 1 + (exported.takes_bytes and X.dtype == np.uint8)]:
        result, expected = exported.run(X, job), twin.outputs(network, X)
        assert result.taken.all()
        tolerance = TOLERANCES[network.precision] * max(1, np.abs(expected).max())
        np.testing.assert_allclose(result.outputs, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("turn", range(N_TURNS))
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_the_twin(kind, turn, export):
    activation = ACTIVATIONS[(KINDS.index(kind) + turn) % len(ACTIVATIONS)]
    network, X = draw_case(kind, activation, turn)
    network = replace(network, precision=PRECISIONS[turn % 2])
    exported = export(Model(network, QuantityHead()))
    assert_matches_twin(exported, network, X)
    if kind != "conv_bytes":  # whose levels would tip on inexact sums
        assert_matches_twin(exported, network, X - 0.25)


@pytest.mark.parametrize("turn", range(N_TURNS // 2))
@pytest.mark.parametrize("kind", KINDS)
def test_floats_alone_agree_with_the_twin(kind, turn, export, tmp_path):
    network, X = draw_case(kind, ACTIVATIONS[(KINDS.index(kind) + turn) % len(ACTIVATIONS)], turn)
    network = with_readout(network, in_byte_steps(network.exits[0].coef)) if turn else network
    assert_matches_twin(export(classifier(network), "float"), network, X)
    assert not re.search("double|DBL", "".join(p.read_text() for p in tmp_path.glob("model.?")))


@pytest.mark.parametrize(("seed", "real"), [(0, "double"), (1, "double"), (2, "float")])
def test_blocks_and_exits(seed, real, export):
    network, X = draw_cascade(seed)
    network = replace(network, precision=PRECISIONS[seed % 2])
    assert_matches_twin(export(classifier(network), real), network, X)


@pytest.mark.parametrize("seed", range(40))
def test_runs_hold_every_weight_once(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 9, 40]), rng.choice([1, 16, 17, 33, 100])
    weights = rng.normal(size=shape) * (rng.random(shape) < rng.choice([0, 0.03, 0.3, 1]))
    groups = group_by_runs(weights)
    rebuilt = np.zeros(shape)
    for (_, length), starts, nodes, own in groups:
        np.add.at(rebuilt, (nodes[:, None], (starts[:, None] + np.arange(length)).ravel()), own)
    assert np.array_equal(rebuilt, weights)
    assert sorted(np.concatenate([group.nodes for group in groups])) == list(range(shape[0]))


@each(FILES)
def test_a_saved_model_answers_as_in_predictor(path, export):
    model, X = read_model(path), expectations(path)["X"]
    exported = export(model)
    result, predictor = exported.run(X), exported.predictor
    assert_close(result.outputs, predictor.decision_function(X).reshape(len(X), -1))
    if model.head.TASK == "regression":
        return
    assert_close(result.probabilities, predictor.predict_proba(X))
    labels, confidence, _ = predictor.classify(X, None)
    assert_close(result.confidence, confidence)
    is_single = model.head.TASK == "classification"
    assert np.array_equal(
        model.head.classes[result.winner] if is_single else result.outputs > 0, labels
    )
    if acceptance := model.head.acceptance:
        rates = [*acceptance.error_rates, 0.5, -1]
        expected = [acceptance.threshold(rate) for rate in rates[:-1]]
        assert exported.numbers("threshold", rates).tolist() == [*expected, 1]
    else:
        assert exported.numbers("threshold", [0.01, 0.5]).tolist() == [1, 1]


@pytest.mark.parametrize("channels", [1, 3])
def test_unfamiliar_images_have_no_confidence(channels, export):
    rng, (X, y) = np.random.default_rng(0), load_digits(return_X_y=True)
    X = (X[:400, :, None] * [15, 9, 4][:channels]).reshape(400, -1).astype(np.uint8)
    X[:3] = 0
    model = RELMClassifier(30, hidden="local", image_shape=(8, 8, channels), random_state=0)
    exported = export(model.fit(X[:300], y[:300])._model)
    noise, shares = rng.integers(256, size=X.shape), rng.random((len(X), 1)) ** 2
    X = np.vstack([X[:3], X[:3] + 99, np.rint(X + shares * (noise - X))])
    expected = exported.predictor.classify(X, None).confidence
    assert 0.1 < np.mean(expected == 0) < 0.9 and expected[0] > 0 == expected[3]
    for job in ("run", "run_bytes"):
        assert_close(exported.run(X, job).confidence, expected)


@pytest.mark.filterwarnings("ignore:Most of X")
@pytest.mark.parametrize("real", ["float", "double"])
def test_unfamiliar_signals_have_no_confidence(real, export):
    (X, y, _), (fresh, *_) = waves(200, 0), waves(20, 1)
    model = RELMClassifier(30, signal_shape=X.shape[1:], random_state=0).fit(X, y)
    X = np.vstack([fresh, fresh, *(each[:20] for each in FAULTS.values())])
    X[20:40, :, 40:] = np.nan
    confidence = export(model._model, real).run(X.reshape(len(X), -1)).confidence
    assert confidence[:40].all() and not confidence[40:].any()


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_ties_and_huge_outputs(n_outputs, export):
    network = with_readout(passing_on(3, n_outputs), 1e280 * np.eye(n_outputs))
    exported, X = export(classifier(network)), np.array([[0, 0, 0], [1e9, -1e9, 1e9], [-1, 1, 1]])
    result = exported.run(X)
    assert np.array_equal(result.winner, exported.predictor.predict(X))
    assert_close(result.probabilities, exported.predictor.predict_proba(X))
    assert_close(result.confidence, exported.predictor.classify(X, None).confidence)


@pytest.mark.parametrize("kind", KINDS)
def test_bad_rows_are_refused_and_leave_no_trace(kind, export):
    network, X = draw_case(kind, "tanh", 0)
    X = np.resize(X, (6, X.shape[1])).astype(float)
    X[:5, -1] = np.nan, np.inf, -np.inf, 1e300, -1e300
    result = export(Model(network, QuantityHead())).run(X)
    is_padding = network.layer.signal_shape == (1, X.shape[1]) and X.shape[1] > 1
    assert result.taken[[0, 1, 2, 5]].tolist() == [is_padding, False, False, True]
    assert_close(result.outputs[result.taken], twin.outputs(network, X[result.taken]))


def test_sums_that_overflow_are_refused(export):
    nodes = AffineNodes(np.full((1, 2), 1e30, "f4"), np.ones(1), np.zeros(1), "relu")
    network = Network.of(Layer.of(nodes), np.full((1, 1), 1e270), np.zeros(1))
    result = export(Model(network, QuantityHead())).run([[1e17, 1e17], [1, 1]])
    assert result.taken.tolist() == [False, True]


@pytest.mark.parametrize(
    "classes",
    [
        np.array([3, 200], np.uint8),
        np.array([-(2**63), 2**63 - 1]),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([-(2**31), 7], np.int32),
        np.array([False, True]),
        np.array([-0.1, 1e300]),
    ],
)
def test_numbers_as_labels_keep_their_type(classes, export):
    assert export(classifier(passing_on(1), classes)).call("labels") == classes.tobytes()


def test_any_text_stays_data(export):
    n = len(AWKWARD_TEXTS)
    columns = [Column(name, "text", categories=AWKWARD_TEXTS) for name in AWKWARD_TEXTS]
    model = classifier(passing_on(n * n, n), np.array(AWKWARD_TEXTS, object))
    exported = export(replace(model, intake=TableIntake(tuple(columns))))
    assert exported.texts("labels") == exported.texts("columns") == list(AWKWARD_TEXTS)
    returned, rows = exported.encode([AWKWARD_TEXTS])
    assert returned == [0]
    assert np.array_equal(rows.reshape(n, n), np.eye(n))


COLUMNS = (
    Column("age", "number", 41.5, extras=("missing",)),
    Column("town", "text", categories=("Oslo", "", "Zürich")),
    Column("opened", "date", 19_000.25, extras=("hour", "weekday", "month", "missing")),
    Column("member", "boolean", 1.0),
    Column("place", "vector", 0.5, extras=("missing",), length=2),
    Column("wait", "time"),
    Column("cask", "text", categories=("oak",)),
)


def test_a_record_is_encoded_as_in_python(export):
    model = table_model(*COLUMNS, notation=Notation(missing=("-999",)))
    rng, n_rows = np.random.default_rng(0), 300
    age = rng.choice([np.nan, -999, 0, 7.25], n_rows)
    town, cask = rng.choice(["Oslo", "", "Zürich", "Rome"], n_rows), rng.choice(["oak", ""], n_rows)
    seconds = rng.integers(-(10**10), 10**10, n_rows) // 1_800 * 1_800
    days = np.where(rng.random(n_rows) < 0.1, np.nan, seconds / 86_400)
    member, x, y = rng.choice([0, 1, np.nan], (3, n_rows))
    wait = rng.integers(0, 9_000, n_rows).astype(float)
    cells = list(zip(age, town, days, member, x, y, wait, cask, strict=True))
    records = [
        {
            "age": a,
            "town": t,
            "opened": None if np.isnan(d) else datetime(1970, 1, 1) + timedelta(d),
            "member": None if np.isnan(m) else bool(m),
            "place": place,
            "wait": timedelta(seconds=w),
            "cask": c,
        }
        for a, t, d, m, *place, w, c in cells
    ]
    returned, rows = export(model).encode(cells)
    assert returned == ((town == "Rome") * 1 + (cask == "")).tolist()
    np.testing.assert_allclose(rows, model.intake.expand(model.intake.read_records(records)))


def test_a_cell_that_does_not_suit_its_column_is_named(export):
    sound = [30, "Oslo", 0, 1, 0, 0, 5, "oak"]
    faults = [(0, "30"), (0, np.inf), (1, 2), (2, "2024-01-31"), (3, 2), (5, -np.inf), (6, np.nan)]
    faults.append((2, 1.7e9))  # seconds, not days
    records = [[*sound[:i], cell, *sound[i + 1 :]] for i, cell in faults]
    returned, _ = export(table_model(*COLUMNS)).encode([*records, sound])
    assert returned == [*(-1 - i for i, _ in faults), 0]


def test_a_number_that_is_left_unset_is_refused(export):
    exported = export(table_model(*COLUMNS[:2]))
    returned, rows = exported.encode([[0, 0], [7, 0], [np.nan, "Oslo"]], bare=True)
    assert returned == [-1, 0, 0]
    assert rows[1:].tolist() == [[7, 0, 0, 1, 0], [41.5, 1, 1, 0, 0]]
    assert exported.encode([[0, "Oslo"], [0, 0]])[0] == [0, -2]


WORDS = (
    *("New York", "Malmö", "Straße", "ЖИЛИЩ", "Αθήνα", "東京", "서울", "İzmir", "हिन्दी"),
    *("BB", "Bb", "bb", "None", "NA", "n/a", "", "_", "-", "unknown", "True", "false", "10-20"),
    *("007", "7", "2.50", "-0", "1000", "1,000", "1e3", "1_000", "1 2", "12", ".5", "1" * 17),
    *("e", "a\u2019b"),
)


def respell(word, rng):
    place = rng.integers(len(word) + 1)
    added = rng.choice([*" _\t0.,-+eX\xa0\u0301\u2212\u0667\uff21ßéЖ"])
    forms = [
        word,
        word.upper(),
        word.lower(),
        word.title(),
        f" {word}\r\n",
        f"0{word}",
        f"{word}.0",
    ]
    forms += [word.replace(" ", "_"), unicodedata.normalize("NFD", word)]
    return (
        forms[rng.integers(len(forms))]
        if rng.random() < 0.7
        else word[:place] + added + word[place:]
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_spelling_gets_predictors_category_or_is_refused(seed, export):
    rng = np.random.default_rng(seed)
    known = tuple(rng.choice(WORDS, 18, replace=False).tolist())
    columns = COLUMNS[-1], Column("word", "text", categories=known)
    model = table_model(*columns, notation=Notation(missing=("unknown", "12")[: seed % 3]))
    words = [*WORDS, *(respell(respell(word, rng), rng) for word in WORDS * 60)]
    returned, rows = export(model).encode([["oak", word] for word in words])
    expected = model.intake.encode({"cask": ["oak"] * len(words), "word": words})
    taken = np.array(returned) >= 0
    assert not [
        w
        for w, *both, t in zip(words, rows, expected, taken, strict=True)
        if t and not np.array_equal(*both)
    ]
    assert np.array_equal(np.array(returned)[taken], 2 - expected[taken].sum(axis=1))
    assert all(taken[WORDS.index(word)] for word in known)
    assert taken.mean() > 0.5  # Many of the words are made to be doubtful.


def test_common_spellings_are_answered_and_other_encodings_refused(export):
    column = Column("town", "text", categories=("", "007", "Malmö", "New York"))
    words = [
        "None",
        " N/A",
        "7.0",
        "MALMÖ",
        "new_york ",
        "Łódź",
        "東京",
        "99",
        "Malmö".encode("cp1252"),
    ]
    returned, rows = export(table_model(column)).encode([[word] for word in words])
    assert returned == [0, 0, 0, 0, 0, 1, 1, 1, -1]
    assert rows[:5].argmax(axis=1).tolist() == [0, 0, 1, 2, 3]


def test_the_ranges_that_c_reads_are_plain():
    characters = (chr(code) for a, b in PLAIN_RANGES[1:] for code in range(a, b + 1))
    assert all(is_plain(c) or unicodedata.category(c) == "Cn" for c in characters)


def test_the_header_lists_the_cells_and_what_has_none(export):
    columns = Column("rate", "number", unit="%"), Column("mass", "number", unit="kg")
    header = export(table_model(*columns, target="y", layout=("rate", "*/", "mass", "y"))).header
    assert '0  "rate": a fraction' in header
    assert '1  "mass": number, without its "kg"' in header
    assert re.findall("none  (.*): left out", header) == [r'"\052/"']


def test_named_numbers_take_records_without_gaps(export):
    exported = export(Model(passing_on(2), QuantityHead(), feature_names=("b", "a")))
    returned, rows = exported.encode([[1, 2], [1, np.nan]])
    assert (exported.texts("columns"), returned) == (["b", "a"], [0, -2])
    assert rows[0].tolist() == [1, 2]


def test_two_models_link_into_one_program(tmp_path):
    for name in ("a.c", "my-model.v2.c"):
        Predictor(make_model("columns")).export_c(tmp_path / name)
    (tmp_path / "main.c").write_text(
        '#include "a.h"\n#include "my-model.v2.h"\n'
        "int main(void) { return a_labels[1][0] + my_model_v2_columns[1][0]; }\n"
    )
    command = build("main.c", "a.c", "my-model.v2.c", folder=tmp_path)
    assert subprocess.run(command).returncode == ord("b") + ord("t")


@pytest.mark.skipif(bool(EMULATOR) or not shutil.which("nm"), reason="it needs the target's nm")
@pytest.mark.parametrize("kind", ["columns", "conv", "exits"])
def test_nothing_is_allocated_and_nothing_global_is_written(kind, tmp_path):
    Predictor(make_model(kind)).export_c(tmp_path / "m.c")
    options = "-c", "-O0", "-fno-pic", "-fno-sanitize=all", "-fno-stack-protector"
    assert compile_c(*options, "m.c", folder=tmp_path).returncode == 0
    listing = subprocess.check_output(["nm", "-P", tmp_path / "m.o"], text=True)
    # For Windows, nm also lists sections, such as .data. macOS calls __memcpy_chk for memcpy.
    symbols = dict(line.split()[:2] for line in listing.splitlines() if line[0] != ".")
    assert not set(symbols.values()) & set("bBcCdD")
    needed = {re.sub(r"^_+|f$|_chk$", "", name) for name in symbols if symbols[name] == "U"}
    needed -= {"chkstk_ms", "chkstk_darwin"}  # They probe a large frame of the stack.
    libm = {"asinh", "cos", "exp", "fabs", "floor", "fmin", "rint", "sqrt", "tanh"}
    assert needed <= libm | {"memcpy", "memset", "strchr", "strlen", "strncmp"}


@pytest.mark.parametrize("option", ["-ffast-math", "-fsingle-precision-constant"])
def test_options_that_change_arithmetic_are_refused(option, tmp_path):
    Predictor(make_model()).export_c(tmp_path / "m.c")
    errors = compile_c("-c", option, "m.c", folder=tmp_path).stderr
    # Clang knows no such option as the second.
    assert re.search("without.(-ffast.math|fsingle)|is not supported", errors)


def test_nan_and_infinity_need_not_be_constants(tmp_path):
    (tmp_path / "calls.h").write_text(
        "#include <math.h>\n#undef NAN\n#undef HUGE_VAL\n"
        '#define NAN nan("")\n#define HUGE_VAL exp(nan(""))\n'
    )
    for model in table_model(*COLUMNS), make_model("columns"):
        Predictor(model).export_c(tmp_path / "m.c")
        assert not compile_c("-c", "-include", "calls.h", "m.c", folder=tmp_path).stderr


@pytest.mark.parametrize("name", ["2.c", "my model.c", 'a".c', "é.c", "model.cpp", "model"])
def test_a_name_that_c_cannot_take_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match="named after the file"):
        Predictor(make_model()).export_c(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_header_that_cannot_be_written_leaves_the_old_source(tmp_path):
    (tmp_path / "m.c").write_text(old := "/* Exported by srelm 0. */")
    (tmp_path / "m.h").mkdir()
    with pytest.raises(OSError, match=r"m\.h"):
        Predictor(make_model()).export_c(tmp_path / "m.c")
    assert (tmp_path / "m.c").read_text() == old


@pytest.mark.parametrize(("real", "step"), [("float", 1), ("float", 7), ("double", 20)])
def test_samples_that_are_pushed_give_a_result_at_each_step(real, step, export):
    rng = np.random.default_rng(0)
    samples = rng.integers(-3_000, 3_000, (200, 2))
    X = windows(samples, 16, step).X
    model = RELMClassifier(40, signal_shape=(2, 16)).fit(X, np.arange(len(X)) % 3)
    exported = export(model._model, real)
    results = exported.numbers("push", np.r_[step, samples.ravel()]).reshape(200, 8)
    is_due = np.isin(np.arange(200), 15 + step * np.arange(len(X)))
    np.testing.assert_array_equal(results[:, :2].T, [is_due, is_due])
    np.testing.assert_allclose(
        results[is_due, 2:], np.tile(model.decision_function(X), 2), atol=1e-4
    )
