"""The results as tables, beside the paper's own figures."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from srelm._paper.experiment import UNPRUNED, Results, Runs
from srelm._paper.protocol import FULL, PUBLISHED, Protocol, Settings


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(results: Results) -> list[Table]:
    return [
        _searches(results),
        _tests("Table 2, at the paper's settings", results.as_published),
        _tests("Table 2, at the settings found here", results.as_found),
        _differences(results),
    ]


def describe(protocol: Protocol) -> str:
    """The size of the experiment, and where it falls short of the paper's."""
    exponents, sizes = protocol.exponents, protocol.sizes
    text = (
        f"{protocol.n_runs} runs of {protocol.n_train:,} training, {protocol.n_val:,} validation "
        f"and {protocol.n_test:,} test images. The searches try {len(exponents)} values of lambda, "
        f"C and gamma from 2^{exponents[0]} to 2^{exponents[-1]}, and {len(sizes)} values of L "
        f"from {sizes[0]:,} to {sizes[-1]:,}"
    )
    if protocol == FULL:
        return f"{text}: the paper's whole grids."
    return (
        f"{text}. All three grids are thinned, the SVM's too: the paper has "
        f"{len(FULL.exponents)} and {len(FULL.sizes)} values, and {FULL.n_runs} runs."
    )


def _searches(results: Results) -> Table:
    header = ["", "Best here", "Validation, %", "Search, s", "Paper's best", "Paper's search, s"]
    rows = [
        [
            method,
            _spell(method, grid.best),
            f"{100 * grid.accuracy.max():.1f}",
            f"{results.search_times[method]:.1f}",
            _spell(method, PUBLISHED[method].settings),
            f"{PUBLISHED[method].search_time:.0f}",
        ]
        for method, grid in results.grids.items()
    ]
    return Table("Table 1: the searches", header, rows)


def _tests(title: str, methods: dict[str, Runs]) -> Table:
    header = ["", "Accuracy, %", "SD", "Range", "Size", "Fit, s", "Test, s"]
    rows = []
    for method, runs in methods.items():
        percent = 100 * runs.accuracy
        accuracy, fit, test = (
            f"{percent.mean():.2f}",
            f"{np.median(runs.fit_time):.2f}",
            f"{np.median(runs.test_time):.3f}",
        )
        if paper := PUBLISHED.get(method):
            accuracy += f" ({100 * paper.accuracy:.2f})"
            fit += f" ({paper.fit_time})"
            test += f" ({paper.test_time})"
        spread = f"{percent.std(ddof=1):.2f}", f"{percent.min():.1f}-{percent.max():.1f}"
        rows.append([method, accuracy, *spread, f"{runs.size.mean():,.0f}", fit, test])
    return Table(f"{title} (the paper's figures in brackets)", header, rows)


def _differences(results: Results) -> Table:
    """Runs share their rows, so differences within a run are far steadier than the accuracies."""
    header = ["SRELM minus", "Settings", "Points", "95% interval", "Won-tied-lost", "Paper"]
    rows = []
    for rival in ("RELM", UNPRUNED, "SVM"):
        paper = PUBLISHED.get(rival)
        claim = f"{100 * (PUBLISHED['SRELM'].accuracy - paper.accuracy):+.2f}" if paper else ""
        for source, methods in ("paper's", results.as_published), ("found", results.as_found):
            gains = 100 * (methods["SRELM"].accuracy - methods[rival].accuracy)
            mean, n_runs = gains.mean(), len(gains)
            margin = stats.t.ppf(0.975, n_runs - 1) * gains.std(ddof=1) / n_runs**0.5
            interval = f"{mean - margin:+.2f} to {mean + margin:+.2f}"
            record = f"{sum(gains > 0)}-{sum(gains == 0)}-{sum(gains < 0)}"
            rows.append([rival, source, f"{mean:+.2f}", interval, record, claim])
    return Table("Paired differences in test accuracy", header, rows)


def _spell(method: str, settings: Settings) -> str:
    exponent, width = settings
    if method == "SVM":
        return f"C 2^{exponent}, gamma 2^{width}"
    return f"lambda 2^{exponent}, L {width}"
