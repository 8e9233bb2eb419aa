"""A network, with what gives its inputs and outputs their meaning."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srelm._model.intake import Intake
from srelm._model.network import Array, Network

TASKS = ("classification", "multilabel", "regression")


@dataclass(frozen=True, eq=False)
class Model:
    """All that a model file holds.

    Attributes
    ----------
    task : str
        "classification": one output is two classes, the second if it is positive, and more are
        one for each class, the largest winning (the first on a tie). "multilabel": each positive
        output is a label. "regression": the outputs are the prediction.
    classes : ndarray or None
        The labels of a classification.
    sharpness : ndarray of shape (n_outputs,) or None
        Positive factors that turn outputs into logits: of a softmax between classes, where all
        are equal, and otherwise of a sigmoid for each output. None for a regression.
    flat : bool
        Whether a regression's one output comes as a vector, as its target did.
    feature_names : tuple of str or None
        The columns of the data frame that was fitted.
    intake : TableIntake, PictureIntake or None
        How the rows of a table or pictures become the network's input.
    training : dict
        The estimator's own record, which serving never reads: JSON values and numeric arrays,
        in lists and dicts to any depth.
    image_shape : (height, width, channels) or None
        The images that rows are. A convolution or an intake of pictures implies it.
    """

    network: Network
    task: str
    classes: Array | None = None
    sharpness: Array | None = None
    flat: bool = False
    feature_names: tuple[str, ...] | None = None
    intake: Intake | None = None
    training: dict[str, Any] = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        n_outputs = len(self.network.intercept)
        if self.task not in TASKS:
            raise ValueError(f"task must be one of {TASKS}, not {self.task!r}.")
        n_classes = None if self.classes is None else self.classes.shape
        if self.task == "classification" and n_classes != (max(2, n_outputs),):
            raise ValueError(f"The classes do not match the network's {n_outputs} outputs.")
        if self.task != "regression" and not (
            self.sharpness is not None
            and self.sharpness.shape == (n_outputs,)
            and np.all((self.sharpness > 0) & np.isfinite(self.sharpness))
        ):
            raise ValueError("A classifier needs a positive sharpness for each output.")
        if self.feature_names and len(self.feature_names) != self.network.layer.n_features:
            raise ValueError("The feature names do not match the network's input.")
        if self.intake and self.intake.n_features != self.network.layer.n_features:
            raise ValueError("The intake does not match the network's input.")
        object.__setattr__(self, "image_shape", self._agreed_image_shape())

    def _agreed_image_shape(self) -> tuple[int, ...] | None:
        layer, own = self.network.layer, self.image_shape
        if own is not None and not (
            len(own) == 3
            and all(type(size) is int and size > 0 for size in own)
            and math.prod(own) == layer.n_features
        ):
            raise ValueError(f"image_shape {own} does not match the network's input.")
        stated = (
            getattr(part, "image_shape", None) for part in (self, layer.convolution, self.intake)
        )
        shapes = {(*shape, 1)[:3] for shape in stated if shape}
        if len(shapes) > 1:
            raise ValueError(
                f"The model and its intake disagree on the image shape: {sorted(shapes)}."
            )
        return shapes.pop() if shapes else None
