import numpy as np
import pytest
from click.testing import CliRunner

from srelm._cli import main


@pytest.fixture(scope="session")
def srelm():
    """Run a command in this process, and require its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Three classes, sorted, which `size` and `colour` give away."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("data") / "plants.csv"
    kinds = [("007", 1, "red"), ("NA", 5, "red"), ("=1+1", 5, "blue")]
    rows = [
        f"{size + rng.normal(0, 0.2):.2f},{colour},{rng.integers(9) or ''},{label}\n"
        for label, size, colour in kinds
        for _ in range(30)
    ]
    path.write_text("size,colour,noise,kind\n" + "".join(rows))
    return path


@pytest.fixture(scope="session")
def model(srelm, table):
    path = table.with_suffix(".srelm")
    srelm("train", table, "-o", path, "--pool", 40)
    return path
