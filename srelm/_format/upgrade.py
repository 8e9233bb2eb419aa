"""Bring the record of an older format up to this one, a version at a time.

Upgrades work on plain records and know no class, so they never need to change.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from srelm._format.container import UnknownFormatError
from srelm._typing import Record

VERSION = 3


def upgrade(model: Record, version: int) -> Record:
    """A model's record."""
    _require_known(version)
    for step in (_model_1_to_2, _model_2_to_3)[version - 1 :]:
        model = step(model)
    return model


def upgrade_layer(layer: Record, version: int) -> Record:
    """The record of a layer alone, as a pickled `HiddenLayer` holds it."""
    _require_known(version)
    return _layer_1_to_2(layer) if version == 1 else layer


def upgrade_intake(intake: Record, version: int) -> Record:
    """The record of that layer's intake."""
    return _intake_2_to_3(intake) if version < 3 else intake


def _require_known(version: int) -> None:
    if version > VERSION:
        raise UnknownFormatError(
            f"This pickle is in version {version} of the model format, and this srelm reads up to "
            f"version {VERSION}. Upgrade srelm."
        )


# ---- Format 2 read every time in UTC, two-digit years from 1969, and bytes as they print. ----


def _model_2_to_3(model: Record) -> Record:
    model = model | dict.fromkeys(["field_judge", "budget", "background", "intervals"])
    with suppress(LookupError):  # A damaged record is refused as it is read.
        model["intake"] = _intake_2_to_3(model.pop("encoder"))
    with suppress(LookupError, TypeError):  # Only a layer that was given as `hidden` has one.
        params = model["training"]["params"]
        hidden = params["hidden"] | {}
        hidden["intake"] = _intake_2_to_3(hidden.pop("encoder"))
        model["training"] = model["training"] | {"params": params | {"hidden": hidden}}
    with suppress(LookupError, TypeError):  # Serving does not need training's part.
        model["training"] = _training_2_to_3(model["training"])
    return model


_PLAN_IN_3 = {"can_score": True, "accuracy_tol": 0.0, "max_keep": None, "rounds_readout": False}
_PLAN_IN_3 |= {"n_draws": 1}
_SETTINGS_IN_3 = {"signal_shape": None, "budget": None}


def _training_2_to_3(training: Record) -> Record:
    def with_plan(holder: Any) -> Any:
        return holder and holder | {"plan": holder["plan"] | _PLAN_IN_3}

    if updates := training["updates"]:
        settings = updates["settings"] | _SETTINGS_IN_3
        settings["layer_knows_rows"] = bool(settings["layer"])
        updates = updates | {"settings": settings, "task": updates["task"] | {"bounds": None}}
        if updates["phase"] == "streaming":
            updates = with_plan(updates)
        elif updates["phase"] == "readout only":
            report, margin = with_plan(updates["report"]), updates["margin"]
            margin = margin and {"coef": margin["coef"], "intercept": margin["intercept"]}
            score = report["held_out_score"]
            updates |= {
                "report": report,
                "margin": margin,
                "fitted_score": score,
                "new_classes": None,
                "background": None,
                "pull": None,
            }
    return training | {"report": with_plan(training["report"]), "updates": updates}


def _intake_2_to_3(intake: Any) -> Any:
    with suppress(LookupError, TypeError):  # Only a table's has changed.
        table = intake["table"]
        columns = [column | {"zone": "UTC", "first_year": 1969} for column in table["columns"]]
        notation = table["notation"] | {"has_raw_cells": True}
        return intake | {"table": table | {"columns": columns, "notation": notation}}
    return intake


# ---- Format 1 had one block and one exit, and stored training's classes field for field. ----


def _model_1_to_2(model: Record) -> Record:
    model = dict(model)
    model |= {"encoder": model.pop("intake"), "ranges": None, "acceptance": None}
    with suppress(LookupError, TypeError):  # A damaged table is refused as it is read.
        table = model["encoder"]["table"]
        model["encoder"] = {"table": table | {"notation": table["notation"] | {"has_ticks": True}}}
    if model["network"] is not None:
        network = dict(model["network"])
        readout = {key: network.pop(key) for key in ("coef", "intercept")}
        exits = [readout | {"first_node": 0, "threshold": None}]
        model["network"] = network | {"layer": _layer_1_to_2(network["layer"]), "exits": exits}
    # Serving does not need training's part. If that is damaged, `srelm.load` will say so.
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        model["training"] = _training_1_to_2(model["training"])
    return model


def _layer_1_to_2(layer: Record) -> Record:
    layer = dict(layer)
    n_inputs, stages = layer.pop("n_features"), []
    if scaling := layer.pop("scaling"):
        columns = np.arange(len(scaling["offset"]), dtype=np.int64)
        added = {"n_features": n_inputs, "columns": columns, "bounds": None}
        stages.append({"type": "scaling", **added, **scaling})
    if convolution := layer.pop("convolution"):
        stage = {"type": "convolution", "padding": 0, "byte_scale": None, **convolution}
        stage["window"] = stage.pop("pool")
        stages.append(stage)
        n_filters, size = stage["filters"].shape[:2]
        rows, columns = (
            (side - size + 1 - stage["window"]) // max(1, stage["stride"]) + 1
            for side in stage["image_shape"][:2]
        )
        n_inputs = rows * columns * n_filters

    weights, columns, metric = (layer.pop(key) for key in ("weights", "columns", "metric"))
    nodes = layer | {"n_inputs": n_inputs}
    if weights is None:
        nodes |= {"type": "columns", "columns": columns}
    elif layer["activation"] == "rbf":
        affine = nodes | {"weights": weights, "support": None, "activation": "identity"}
        nodes = {"type": "radial", "affine": affine, "metric": metric}
    else:
        nodes |= {"type": "affine", "weights": weights, "support": None}
    return {"groups": [{"stages": stages, "nodes": [nodes]}], "order": None}


def _training_1_to_2(training: Record) -> Record:
    params = dict(training["params"])
    if isinstance(hidden := params.get("hidden"), dict):
        params["hidden"] = hidden | {"layer": _layer_1_to_2(_untagged(hidden["layer"]))}
    report, calibration, learner = (
        _untagged(training[key]) for key in ("report", "calibration", "learner")
    )
    upgraded = {"estimator": training["estimator"], "params": params}
    upgraded["updates"] = learner and _learner_1_to_2(learner)
    return upgraded | (_fit_1_to_2(report, calibration) if report else {"report": None})


def _fit_1_to_2(report: Record, calibration: Record | None) -> Record:
    return {
        "report": {
            "plan": report["plan"] | _PLAN_IN_2,
            "alpha": report["alpha"],
            "n_samples": report["n_rows"],
            "held_out_score": report.get("held_out_score"),
            "scores": report["scores"],
            "order": report["order"],
            "sensitivities": report["sensitivities"],
            "exit_shares": None,
            "importances": None,
        },
        "calibration": calibration and calibration | {"acceptance": None},
    }


_PLAN_IN_2 = {"loss": "squared_error", "rounds": 0, "early_exit": False, "n_copies": 0}


def _learner_1_to_2(learner: Record) -> Record:
    # These parameters came later, so the estimator has their defaults. A regressor lacks them.
    early_exit = False if learner["task"]["kind"] == "regression" else None
    settings = learner["settings"] | {"loss": None, "early_exit": early_exit, "augment": None}
    settings["layer"] = settings["layer"] and _layer_1_to_2(settings["layer"])
    updates = {key: learner[key] for key in ("n_seen", "pending")} | {"settings": settings}
    updates["task"] = learner["task"] | {"augmentation": None}
    if (pool := learner["pool"]) is None:
        return updates | {"phase": "buffering"}
    updates |= {"layer": _layer_1_to_2(pool["layer"]), "statistics": learner["sums"]}
    updates["ranges"] = None
    if (fit := learner["settled"]) is None:
        plan = pool["plan"] | _PLAN_IN_2
        stream = {"plan": plan, "held_out": learner["held_out"], "duplicates": None}
        return updates | stream | {"phase": "streaming"}
    settled = _fit_1_to_2(fit["report"], fit["calibration"])
    return updates | settled | {"phase": "readout only", "margin": None, "is_exact": False}


def _untagged(value: Any) -> Any:
    """Without the key "is", by which format 1 named each object's class."""
    if isinstance(value, list):
        return [_untagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("is") == "tuple":
        return _untagged(value["items"])
    return {key: _untagged(item) for key, item in value.items() if key != "is"}
