"""The ways to draw nodes. Each is one class, in the module of its name, which holds it as `FAMILY`.

They are imported on first use, so that commands that only serve do not wait for SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from srelm._nodes.family import Family

NAMES = ("uniform", "gaussian", "pairs", "local", "conv", "filters", "boxes", "mixed", "identity")


def family_named(name: str) -> "Family":
    return import_module(f"{__name__}.{name}").FAMILY
