import pytest

from srelm._notices import listening, notify
from srelm.io import read_table

ROWS = "".join(f"{i % 7}.5,same,{'ab'[i % 2]}\n" for i in range(30))


@pytest.fixture
def path(tmp_path):
    """A title, which is ordinary, and a column that is left out, which a user should hear of."""
    (tmp_path / "a.csv").write_text(f"Report,,\nx,word,y\n{ROWS}")
    return tmp_path / "a.csv"


def test_a_script_is_warned_at_its_own_line_but_not_of_a_remark(path):
    with pytest.warns(UserWarning, match="'word' is left out") as caught:
        read_table(path)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_listener_hears_remarks_too_and_may_pass_notices_on(path, notices):
    with listening(lambda notice: notify(f"Passed on: {notice}")):
        read_table(path)
    title, column = notices
    assert title == f"Passed on: {path}: the header is row 2, below a title."
    assert "'word' is left out" in column
