import os
import sys
from pathlib import Path

import pytest

from srelm._notices import listening

# Last on the path: the oracles in benchmarks/ can be imported, and the installed srelm still wins
# over the uncompiled one beside them.
sys.path.append(str(Path(__file__).parents[1]))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets."""
    if "SRELM_DATA" not in os.environ:
        pytest.skip("SRELM_DATA is not set")
    return Path(os.environ["SRELM_DATA"])


@pytest.fixture
def notices():
    """The text of each notice that srelm gives during the test, in place of a warning."""
    heard = []
    with listening(lambda notice: heard.append(str(notice))):
        yield heard
