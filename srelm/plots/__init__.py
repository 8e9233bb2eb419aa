"""Pictures of a fitted estimator, in the style of scikit-learn's displays.

Drawing needs matplotlib, which comes with the extra ``plot``.
"""

from srelm.plots._acceptance import AcceptanceDisplay
from srelm.plots._mistakes import MistakesDisplay
from srelm.plots._nodes import SensitivityDisplay, WeightsDisplay
from srelm.plots._reasons import EffectDisplay, ReasonsDisplay
from srelm.plots._scores import ScoreCurveDisplay, ScoreSurfaceDisplay
from srelm.plots._signals import TimeScaleDisplay

__all__ = [
    "AcceptanceDisplay",
    "EffectDisplay",
    "MistakesDisplay",
    "ReasonsDisplay",
    "ScoreCurveDisplay",
    "ScoreSurfaceDisplay",
    "SensitivityDisplay",
    "TimeScaleDisplay",
    "WeightsDisplay",
]
