"""Normal weights, with each boundary through a row, or each centre near one."""

from srelm._data.rows import Rows
from srelm._nodes.families.adapted import AdaptedFamily
from srelm._nodes.family import Draw, Recipe
from srelm._typing import Array


class Gaussian(AdaptedFamily):
    name = "gaussian"
    reads_targets = False

    def useful_size(self, recipe: Recipe, sample: Rows) -> int | None:
        return len(sample) if recipe.activation == "rbf" else None

    def directions(self, draw: Draw) -> tuple[Array, Array]:
        return draw.normal() * draw.emphasis, draw.inputs(draw.rows())


FAMILY = Gaussian()
