"""A network, with what gives its inputs and outputs their meaning."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from srelm._model.acceptance import Acceptance
from srelm._model.encoders import Encoder, encoder_from_record
from srelm._model.network import Convolution, Network
from srelm._model.network.parts import read_fields
from srelm._model.ranges import Ranges
from srelm._typing import Array, Record

TASKS = ("classification", "multilabel", "regression")
_KEYS = (
    *("network", "task", "classes", "sharpness", "flat"),
    *("feature_names", "encoder", "training", "image_shape", "ranges", "acceptance"),
)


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
    encoder : TableEncoder, PictureEncoder or None
        How the rows of a table or pictures become the network's input.
    training : dict
        The estimator's own record, which serving never reads: JSON values and numeric arrays,
        in lists and dicts to any depth.
    image_shape : (height, width, channels) or None
        The images that rows are. A convolution or an encoder of pictures implies it.
    ranges : Ranges or None
        The values that the inputs had in training.
    acceptance : Acceptance or None
        The confidence that each rate of errors needs, if held-out rows have shown it.
    """

    network: Network
    task: str
    classes: Array | None = None
    sharpness: Array | None = None
    flat: bool = False
    feature_names: tuple[str, ...] | None = None
    encoder: Encoder | None = None
    training: Record = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None
    ranges: Ranges | None = None
    acceptance: Acceptance | None = None

    def __post_init__(self) -> None:
        n_outputs = self.network.n_outputs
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
        if self.feature_names and len(self.feature_names) != self.network.n_features:
            raise ValueError("The feature names do not match the network's input.")
        if self.encoder and self.encoder.n_features != self.network.n_features:
            raise ValueError("The intake does not match the network's input.")
        if self.ranges and self.ranges.ends.shape[1] not in (1, self.network.n_features):
            raise ValueError("The ranges do not match the network's input.")
        if len(self.network.exits) > 1 and self.task != "classification":
            raise ValueError("Only a classification can have early exits.")
        object.__setattr__(self, "image_shape", self._agreed_image_shape())

    def to_record(self) -> Record:
        """What a file or a pickle holds. docs/model-format.md is the specification."""
        return {
            "network": self.network.to_record(),
            "task": self.task,
            "classes": self.classes,
            "sharpness": self.sharpness,
            "flat": self.flat,
            "feature_names": self.feature_names and list(self.feature_names),
            "encoder": self.encoder and self.encoder.to_record(),
            "training": self.training,
            "image_shape": self.image_shape and list(self.image_shape),
            "ranges": self.ranges and self.ranges.ends,
            "acceptance": self.acceptance and self.acceptance.to_record(),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        *fields, ends, acceptance = read_fields(record, "model", *_KEYS)
        network, task, classes, sharpness, flat, names, encoder, training, shape = fields
        model = cls(
            Network.from_record(network),
            task,
            classes,
            sharpness,
            flat,
            None if names is None else _names_from_list(names),
            None if encoder is None else encoder_from_record(encoder),
            training,
            None if shape is None else tuple(shape),
            None if ends is None else Ranges(ends),
            None if acceptance is None else Acceptance.from_record(acceptance),
        )
        # Types that a model has by construction, and a record only if it is sound.
        if type(flat) is not bool or type(training) is not dict:
            raise ValueError("flat must be true or false, and training an object")
        if flat and model.network.n_outputs != 1:
            raise ValueError("a flat prediction needs exactly one output")
        if sharpness is not None and sharpness.dtype != "float64":
            raise ValueError("sharpness must be an array of float64")
        return model

    def _agreed_image_shape(self) -> tuple[int, ...] | None:
        layer, own = self.network.layer, self.image_shape
        if own is not None and not (
            len(own) == 3
            and all(type(size) is int and size > 0 for size in own)
            and math.prod(own) == layer.n_features
        ):
            raise ValueError(f"image_shape {own} does not match the network's input.")
        convolutions = [stage for stage in layer.stages if isinstance(stage, Convolution)]
        stated = (
            getattr(part, "image_shape", None) for part in (self, self.encoder, *convolutions)
        )
        shapes = {(*shape, 1)[:3] for shape in stated if shape}
        if len(shapes) > 1:
            raise ValueError(
                f"The model and its intake disagree on the image shape: {sorted(shapes)}."
            )
        return shapes.pop() if shapes else None


def _names_from_list(names: Any) -> tuple[str, ...]:
    if type(names) is not list or not all(isinstance(name, str) for name in names):
        raise ValueError("feature_names must be a list of strings")
    return tuple(names)
