"""What the user asked for, checked, with every "auto" still open."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from srelm._data.distortions import DISTORTIONS
from srelm._data.task import Task
from srelm._encoding.intake import Intake
from srelm._model.budget import Budget
from srelm._network import ACTIVATIONS, Layer, RadialNodes
from srelm._network.signal_filters import MAX_VALUES
from srelm._nodes import families
from srelm._nodes.context import NodeSettings

LOSSES = ("squared_error", "squared_hinge", "log_loss")
# What `activation` may name: those of affine nodes, or radial nodes in their place.
NONLINEARITIES = (*list(ACTIVATIONS)[1:], RadialNodes.activation)


@dataclass(frozen=True, eq=False)
class Settings(NodeSettings):
    """None stands for "auto", except that no `ranking` means that every node is kept."""

    hidden: str | None = None
    layer: Layer | None = None  # nodes that were drawn earlier, in place of a family
    layer_knows_rows: bool = False  # whether the rows that shaped those would score too well
    alphas: tuple[float, ...] | None = None
    ranking: str | None = None
    scoring: str | None = None
    precision: str | None = None
    loss: str | None = None
    early_exit: bool | None = False
    augment: str | None = None
    balanced: bool = False
    # A budget counts what the export will say of these, and a stream finds its dates by the intake.
    # A model saves them as its own.
    feature_names: tuple[str, ...] | None = None
    intake: Intake | None = None
    is_shuffled_series: bool = False  # whether the rows were in order of time, but come in another
    has_readout: bool = True  # False for a `HiddenLayer`, which is never saved with its settings

    @property
    def is_pruned(self) -> bool:
        return self.ranking is not None

    @property
    def asks_for_nodes(self) -> bool:
        return any((self.hidden, self.layer, self.activation, self.n_hidden, self.n_keep))

    @classmethod
    def parse(cls, params: dict[str, Any], seed: int) -> Self:
        """Check an estimator's parameters. Those that it lacks keep their defaults."""
        hidden = params["hidden"]
        drawn = isinstance(hidden, Layer)
        ranked = "ranking" in params
        return cls(
            seed=seed,
            n_hidden=_count(params, "n_hidden"),
            hidden=None if drawn else _choice(params, "hidden", ("auto", *families.NAMES)),
            layer=hidden if drawn else None,
            activation=_choice(params, "activation", ("auto", *NONLINEARITIES)),
            **read_shapes(params["image_shape"], params["signal_shape"]),
            budget=_budget(params),
            scale=_flag(params, "scale"),
            fit_intercept=_flag(params, "fit_intercept"),
            alphas=_alphas(params.get("alpha", "auto")),
            ranking=_choice(params, "ranking", ("forward", "sensitivity")) if ranked else None,
            n_keep=_count(params, "n_keep"),
            scoring=_choice(params, "scoring", ("auto", "accuracy", "squared_error")),
            tol=_tolerance(params.get("tol", "auto")),
            precision=_choice(params, "precision", ("auto", "float64", "float32", "uint8")),
            loss=_choice(params, "loss", ("auto", *LOSSES)),
            early_exit=_early_exit(params.get("early_exit", False)),
            augment=_augment(params.get("augment")),
            has_readout="alpha" in params,
            balanced=_is(params.get("class_weight"), "balanced"),
        )

    @property
    def may_average(self) -> bool:
        is_open = self.tol is None and not (self.alphas or self.scoring)
        return is_open and self.ranking == "forward" and self.fit_intercept

    def check_against(self, n_features: int, task: Task) -> None:
        """Refuse settings that contradict each other or the data."""
        self.kind.check_width(n_features)
        if self.signal_shape and self.hidden not in (None, "filters"):
            raise ValueError(
                "Signals take hidden='filters'. For other nodes, give no signal_shape."
            )
        if self.layer and self.signal_shape != self.layer.signal_shape:
            raise ValueError(
                f"The layer given as hidden needs signal_shape={self.layer.signal_shape}."
            )
        if self.scoring == "accuracy" and not task.has_signs:
            raise ValueError("scoring='accuracy' is for classifiers. Use 'squared_error'.")
        if self.scoring == "squared_error" and self.loss not in (None, "squared_error"):
            raise ValueError(
                f"scoring='squared_error' cannot judge loss={self.loss!r}, whose outputs may pass "
                "their targets. Leave it 'auto', or use 'accuracy'."
            )
        if self.augment and self.augment not in self.kind.distortions:
            raise ValueError(f"augment={self.augment!r} distorts images: give image_shape.")
        if self.early_exit and self.budget:
            raise ValueError("Early exits take flash from the nodes, so a budget allows none.")
        if self.early_exit and not task.has_classes:
            raise ValueError("early_exit needs one class for each row, but y has several labels.")


def read_shapes(image_shape: Any, signal_shape: Any) -> dict[str, Any]:
    return {"image_shape": _image_shape(image_shape), "signal_shape": _signal_shape(signal_shape)}


def _is(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


def _choice(params: dict[str, Any], name: str, options: tuple[str, ...]) -> str | None:
    value = params.get(name, "auto")
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return None if value == "auto" else str(value)


def _count(params: dict[str, Any], name: str) -> int | None:
    value = params.get(name, "auto")
    if _is(value, "auto"):
        return None
    if not _is_count(value):
        raise ValueError(f"{name} must be 'auto' or a positive integer, not {value!r}.")
    return int(value)


def _budget(params: dict[str, Any]) -> Budget | None:
    limits = {name: params.get(name) for name in ("max_flash", "max_ram")}
    for name, value in limits.items():
        if value is not None and not _is_count(value):
            raise ValueError(f"{name} must be None or a positive number of bytes, not {value!r}.")
    return (
        Budget(*(value and int(value) for value in limits.values()))
        if any(limits.values())
        else None
    )


def _flag(params: dict[str, Any], name: str) -> bool:
    value = params.get(name, True)
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _early_exit(value: Any) -> bool | None:
    if _is(value, "auto"):
        return None
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"early_exit must be 'auto', True or False, not {value!r}.")
    return bool(value)


def _augment(value: Any) -> str | None:
    if value is not None and not (isinstance(value, str) and value in DISTORTIONS):
        kinds = ", ".join(map(repr, DISTORTIONS))
        raise ValueError(f"augment must be None or one of {kinds}, not {value!r}.")
    return value


def _image_shape(value: Any) -> tuple[int, int, int] | None:
    if value is None:
        return None
    if np.ndim(value) != 1 or len(value) not in (2, 3) or not all(map(_is_count, value)):
        raise ValueError(
            f"image_shape must be (height, width) or (height, width, channels), not {value!r}."
        )
    return int(value[0]), int(value[1]), int(value[2]) if len(value) == 3 else 1


def _signal_shape(value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    if np.ndim(value) != 1 or len(value) != 2 or not all(map(_is_count, value)):
        raise ValueError(f"signal_shape must be (channels, length), not {value!r}.")
    if int(value[0]) * int(value[1]) > MAX_VALUES:
        raise ValueError(f"A signal may have {MAX_VALUES:,} values. Cut it with srelm.io.windows.")
    return int(value[0]), int(value[1])


def _alphas(value: Any) -> tuple[float, ...] | None:
    if _is(value, "auto"):
        return None
    alphas = np.atleast_1d(value)
    numbers = alphas.ndim == 1 and alphas.size and alphas.dtype.kind in "iuf"
    if not numbers or not np.all((alphas > 0) & np.isfinite(alphas)):
        raise ValueError(
            f"alpha must be 'auto', a positive number or a sequence of them, not {value!r}."
        )
    return tuple(map(float, alphas))


def _tolerance(value: Any) -> float | None:
    if _is(value, "auto"):
        return None
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"tol must be 'auto' or a number of zero or more, not {value!r}.")
    return float(value)
