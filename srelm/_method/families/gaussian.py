"""Normal weights, with each boundary or centre at a row."""

import numpy as np

from srelm._method.families.adapted import AdaptedFamily
from srelm._method.families.base import Draw, Recipe
from srelm._statistics.rows import Rows
from srelm._typing import Array

JITTER = 1 / 3  # standard deviations, by which a centre moves if its row has one already


class Gaussian(AdaptedFamily):
    name = "gaussian"

    def useful_size(self, recipe: Recipe, sample: Rows) -> int | None:
        return len(sample) if recipe.activation == "rbf" else None

    def directions(self, draw: Draw) -> tuple[Array, Array]:
        return draw.normal() * draw.emphasis, draw.inputs(draw.rows())

    def centres(self, draw: Draw, mean: Array, deviation: Array) -> Array:
        centres = draw.inputs(draw.rows())
        repeats = centres[len(draw.sample) :]
        repeats += draw.rng.standard_normal(repeats.shape, np.float32) * deviation * JITTER
        return centres


FAMILY = Gaussian()
