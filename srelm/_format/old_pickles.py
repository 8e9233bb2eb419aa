"""Open the pickles of format 1, which held private objects where later ones hold a record.

Pickle rebuilds such an object under whichever class now has its name, with the old fields in its
`__dict__`. Nothing but this module reads it, to make the record that a file of format 1 held.
So a class that those pickles name may change freely. If its module goes, list that here.
"""

import sys
from types import ModuleType
from typing import Any

LOST_MODULES = (
    "_estimators.validation _method.calibration _method.fit _method.learner _method.plan "
    "_method.search _method.settings _model.intake _model.network _runtime _statistics.rows "
    "_statistics.task"
)


class _LostModule(ModuleType):
    def __getattr__(self, name: str) -> type:
        if not name[0].isupper():
            raise AttributeError(name)
        return type(name, (), {"__module__": __name__})


def stand_in_for_lost_modules() -> None:
    for name in LOST_MODULES.split():
        sys.modules[f"srelm.{name}"] = _LostModule(f"srelm.{name}")


def is_from_format_1(model: Any) -> bool:
    return "ranges" not in vars(model)


def model_record(model: Any) -> dict[str, Any]:
    """The record of the model in a pickled `Predictor`."""
    return plain(model) | {"intake": _intake(model.intake), "training": model.training}


def estimator_record(state: Any) -> dict[str, Any]:
    """The record of a pickled estimator's state. Its parameters are not part of that."""
    fields = vars(state)
    targets, fit = fields["targets"], plain(fields["solved"])
    fit = fit or dict.fromkeys(["network", "calibration", "report"])
    classes = targets.classes if targets.kind == "classification" else None
    if classes is not None and len(classes) == 1:
        classes = classes.repeat(2)
    training = {"estimator": None, "params": {}, "learner": plain(fields["learner"])}
    return {
        "network": fit.pop("network"),
        "task": targets.kind,
        "classes": classes,
        "sharpness": fit["calibration"] and fit["calibration"]["sharpness"],
        "flat": targets.flat,
        "feature_names": plain(fields["feature_names"]),
        "intake": _intake(fields["intake"]),
        "training": training | fit,
        "image_shape": plain(fields["image_shape"]),
    }


def plain(value: Any) -> Any:
    """The fields of an object, to any depth."""
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if hasattr(value, "indptr"):
        return {"parts": [value.data, value.indices, value.indptr], "shape": list(value.shape)}
    if type(value).__module__.startswith(("srelm.", __name__)):
        # Private entries are caches.
        return {key: plain(item) for key, item in vars(value).items() if not key.startswith("_")}
    return value


def _intake(intake: Any) -> dict[str, Any] | None:
    return intake and {"table" if hasattr(intake, "columns") else "pictures": plain(intake)}
