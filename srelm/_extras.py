"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of srelm brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which comes with srelm's {extra!r} extra. "
            f'Run pip install ".[{extra}]" in a clone, or put [{extra}] after a wheel file.',
            name=error.name,
        ) from error
