"""Compiled routines: arithmetic on arrays, without the GIL."""

from importlib.util import find_spec

if find_spec("srelm._core.blas") is None:
    raise ImportError(
        f"The srelm at {__path__[0]} is not compiled. If you have installed it, start Python "
        "outside the clone. To work inside the clone, run: . .ci/venv.sh"
    )
