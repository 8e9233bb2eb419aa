"""The paper's experiment, and its parts against the same work in plain NumPy."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, solve_triangular

from benchmarks import baseline
from benchmarks.baseline import Array, Problem
from benchmarks.harness import IMAGES, Result, data_folder, table, timed
from benchmarks.memory import in_new_process
from srelm import RELMClassifier, SRELMClassifier
from srelm._compute.runtime import Runtime
from srelm._compute.threads import count_threads
from srelm._network import AffineNodes
from srelm._paper import experiment, figures, report
from srelm._paper.grids import draw_pool
from srelm._paper.protocol import FULL, PUBLISHED, Protocol, Sample
from srelm._statistics.byte_products import byte_gram_available
from srelm.io import Dataset, load_dataset

PEERS = ("scikit-learn",)

ALPHA = 2.0 ** -PUBLISHED["SRELM"].settings.exponent
N_NODES = PUBLISHED["SRELM"].settings.width
PREFIX_STEP = 20  # The baseline refits one prefix in this many.
ALPHA_STEP = 5  # NumPy scores one row of each grid in this many.
N_REPEATS = 5


class Comparison(NamedTuple):
    work: str
    peer: str
    ours: float  # seconds
    theirs: float
    outcome: str

    def cells(self) -> list[str]:
        times = f"{self.theirs:.2f}", f"{self.ours:.2f}", f"{self.theirs / self.ours:.1f}x"
        return [self.work, self.peer, *times, self.outcome]


def run(protocol: Protocol = FULL, n_rows: int = 60_000, n_nodes: int = 4_000) -> str:
    train, test = mnist("train"), mnist("test")
    results = experiment.run(train, test, protocol, Runtime(count_threads(None)))
    IMAGES.mkdir(exist_ok=True)
    figures.surfaces(results).savefig(IMAGES / "paper-surfaces.png")
    figures.runs(results).savefig(IMAGES / "paper-runs.png")

    sample = protocol.draw(train, test, experiment.SEARCH_SEED)
    large = large_fits(draw_pool(sample, n_nodes).layer.blocks[0].nodes, sample.seed, n_rows)
    comparisons = [*one_fit(sample), *grids(sample, results), *large]
    header = ["Work", "NumPy's way", "NumPy, s", "srelm, s", "Ratio", "Outcome"]
    return "\n\n".join(
        [
            table(header, [comparison.cells() for comparison in comparisons]),
            f"The reproduction: {report.describe(protocol)}",
            *(f"**{title}**\n\n{table(*content)}" for title, *content in report.tables(results)),
            "![Validation accuracy over the three grids](images/paper-surfaces.png)",
            "![Test accuracy in each run](images/paper-runs.png)",
        ]
    )


def mnist(part: str) -> Dataset:
    return load_dataset(data_folder() / "mnist", part)


def one_fit(sample: Sample) -> list[Comparison]:
    """Steps 1 to 5, from pixels to the pruned readout."""
    model = SRELMClassifier.from_paper(N_NODES, ALPHA, random_state=sample.seed)
    ours, _ = typical(lambda: model.fit(sample.X, sample.y, None, sample.X_val, sample.y_val))
    nodes = draw_pool(sample, N_NODES).layer.blocks[0].nodes

    def rank() -> Problem:
        problem = pose(sample, nodes)
        return problem.take(baseline.rank(problem.H, problem.Y, ALPHA))

    ranking, ranked = typical(rank)
    kept = ranked.take(slice(model.n_hidden_))
    solving, _ = typical(lambda: baseline.readout(kept.H, kept.Y, ALPHA))
    sizes = np.arange(PREFIX_STEP // 2, N_NODES + 1, PREFIX_STEP)
    refitting, refitted = timed(lambda: baseline.score_prefixes(ranked, ALPHA, sizes))
    factoring, factored = typical(lambda: score_every_prefix(ranked, gram_of(ranked.H), ALPHA))

    work = f"The paper's fit, all {N_NODES:,} sizes scored"
    return [
        Comparison(
            work,
            f"refit each size (scaled from {len(sizes)})",
            ours,
            ranking + refitting * N_NODES / len(sizes) + solving,
            agreement(model.validation_scores_[sizes - 1], refitted),
        ),
        Comparison(
            work,
            "one factorisation",
            ours,
            ranking + factoring + solving,
            agreement(model.validation_scores_, factored),
        ),
    ]


def grids(sample: Sample, results: experiment.Results) -> list[Comparison]:
    """RELM's and SRELM's grids, from pixels to scores. Ours were timed in the reproduction."""
    exponents, sizes = results.protocol.exponents, results.protocol.sizes
    rows = slice(ALPHA_STEP // 2, None, ALPHA_STEP)
    alphas = [2.0**-exponent for exponent in exponents[rows]]
    ours = results.search_times["RELM"] + results.search_times["SRELM"]
    scores = np.array([results.grids[method].accuracy[rows] for method in ("RELM", "SRELM")])

    posing, problem = typical(
        partial(pose, sample, draw_pool(sample, sizes[-1]).layer.blocks[0].nodes)
    )
    refitting, refitted = timed(
        lambda: [grid(problem, alphas, sizes) for grid in (baseline.relm_grid, baseline.srelm_grid)]
    )
    multiplying, products = typical(lambda: (gram_of(problem.H), gram_of(problem.H.T)))
    factoring, factored = timed(lambda: factored_grids(problem, *products, alphas, sizes))

    work = f"RELM's and SRELM's grids, {len(exponents)} x {len(sizes)} each"
    scaled, scale = f"(scaled from {len(alphas)} lambdas)", len(exponents) / len(alphas)
    return [
        Comparison(
            work,
            f"refit each cell {scaled}",
            ours,
            posing + scale * refitting,
            agreement(scores, np.array(refitted)),
        ),
        Comparison(
            work,
            f"one factorisation for each lambda {scaled}",
            ours,
            posing + multiplying + scale * factoring,
            agreement(scores, factored),
        ),
    ]


def large_fits(nodes: AffineNodes, seed: int, n_rows: int) -> list[Comparison]:
    """RELM from byte pixels to the readout, on the same nodes, each in a process of its own."""
    (theirs, their_score), their_peak = in_new_process(partial(fit_numpy, nodes, n_rows))
    comparisons = []
    for precision in ("auto", "uint8") if byte_gram_available() else ("auto",):
        fit = partial(fit_srelm, len(nodes), precision, seed, n_rows)
        (ours, our_score, used), our_peak = in_new_process(fit)
        setting = f"default precision ({used})" if precision == "auto" else f'`precision="{used}"`'
        work = f"RELM fit, {n_rows:,} rows, {len(nodes):,} nodes, {setting}"
        outcome = (
            f"test accuracy {our_score:.2%} (NumPy {their_score:.2%}), "
            f"peak memory {our_peak / 1e9:.2f} GB (NumPy {their_peak / 1e9:.2f})"
        )
        comparisons.append(Comparison(work, "float64, all of H at once", ours, theirs, outcome))
        if used == "uint8":
            break
    return comparisons


def fit_srelm(n_nodes: int, precision: str, seed: int, n_rows: int) -> tuple[float, float, str]:
    train, test = mnist("train"), mnist("test")
    # Scaling images divides them by their peak, 255, without a copy of them all.
    pixels = {"scale": True, "image_shape": train.image_shape}
    model = RELMClassifier.from_paper(
        n_nodes, ALPHA, precision=precision, random_state=seed, **pixels
    )
    seconds, _ = timed(lambda: model.fit(train.X[:n_rows], train.y[:n_rows]))
    return seconds, model.score(test.X, test.y), model.plan_["precision"]


def fit_numpy(nodes: AffineNodes, n_rows: int) -> tuple[float, float]:
    train, test = mnist("train"), mnist("test")
    hidden = partial(baseline.hidden, weights=nodes.weights.astype(float), biases=nodes.bias)
    targets = partial(baseline.targets, classes=np.unique(train.y))
    seconds, beta = timed(
        lambda: baseline.readout(hidden(train.X[:n_rows] / 255), targets(train.y[:n_rows]), ALPHA)
    )
    return seconds, baseline.accuracy(hidden(test.X / 255) @ beta, targets(test.y))


def pose(sample: Sample, nodes: AffineNodes) -> Problem:
    weights, classes = nodes.weights.astype(float), np.unique(sample.y)
    return Problem(
        baseline.hidden(sample.X, weights, nodes.bias),
        baseline.targets(sample.y, classes),
        baseline.hidden(sample.X_val, weights, nodes.bias),
        baseline.targets(sample.y_val, classes),
    )


# What follows is srelm's shortcut in NumPy and SciPy. Its large products all go through SciPy,
# since NumPy's own BLAS would leave idle threads spinning against it.


def gram_of(H: Array) -> Array:
    """H'H."""
    upper = blas.dsyrk(1, H, trans=1) if H.flags.f_contiguous else blas.dsyrk(1, H.T)
    return upper + np.triu(upper, 1).T


def factor(gram: Array, alpha: float) -> Array:
    """The lower Cholesky factor of gram + alpha I, made in place."""
    gram[np.diag_indices_from(gram)] += alpha
    columns = gram if gram.flags.f_contiguous else gram.T
    return cholesky(columns, lower=True, overwrite_a=True, check_finite=False)


def score_every_prefix(problem: Problem, gram: Array, alpha: float, step: int = 1) -> Array:
    """The accuracy of every `step`-th prefix, from one factorisation that destroys `gram`."""
    divide = partial(solve_triangular, factor(gram, alpha), lower=True, check_finite=False)
    Q, z = divide(problem.H_val.T), divide(blas.dgemm(1, problem.H, problem.Y, trans_a=1))
    outputs, truth, scores = np.zeros(problem.Y_val.shape), baseline.decide(problem.Y_val), []
    for start in range(0, len(z), step):
        outputs += Q[start : start + step].T @ z[start : start + step]
        scores.append(np.mean(baseline.decide(outputs) == truth))
    return np.array(scores)


def factored_grids(
    problem: Problem, gram: Array, kernel: Array, alphas: Sequence[float], sizes: range
) -> Array:
    """Both grids, (2, n_alphas, n_sizes), given H'H and HH'."""
    magnitudes, relm, srelm = np.abs(problem.H).mean(axis=0), [], []
    for alpha in alphas:
        duals = cho_solve((factor(kernel.copy(), alpha), True), problem.Y, check_finite=False)
        beta = blas.dgemm(1, problem.H.T, duals)
        order = np.argsort(-magnitudes * np.linalg.norm(beta, axis=1), kind="stable")
        ranked = problem.take(order), gram.take(order, axis=0).take(order, axis=1)
        relm.append(score_every_prefix(problem, gram.copy(), alpha, sizes.step))
        srelm.append(score_every_prefix(*ranked, alpha, sizes.step))
    return np.array([relm, srelm])


def typical(work: Callable[[], Result]) -> tuple[float, Result]:
    """The median seconds of several calls, and what the last returned."""
    seconds, results = zip(*(timed(work) for _ in range(N_REPEATS)), strict=True)
    return median(seconds), results[-1]


def agreement(ours: Array, theirs: Array) -> str:
    gaps = np.abs(ours - theirs)
    text = f"{np.sum(gaps < 1e-9):,} of {gaps.size:,} scores equal"
    return text if gaps.max() < 1e-9 else f"{text}, the rest within {100 * gaps.max():.1f} points"
