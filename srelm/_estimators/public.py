"""What makes an estimator's class public: its name in `srelm`, and its whole docstring."""

import re
from textwrap import indent
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARTS = {
    "layer": """\
n_hidden : int or "auto", default="auto"
    The number of nodes that are drawn.
hidden : str or HiddenLayer, default="auto"
    How nodes are drawn: "uniform" (the paper), "gaussian", "pairs", "local", "conv", "boxes" or
    "mixed"; "filters", for signals; or "identity", which takes the columns of X as the nodes. A
    fitted `HiddenLayer` is used as it is.
activation : {"auto", "relu", "sigmoid", "tanh", "cosine", "rbf"}, default="auto"
image_shape : (height, width) or (height, width, channels), optional
    Says that each row is an image. "local" and "conv" need it.
signal_shape : (channels, length), optional
    Says that each row is a signal, of this length at most. Each channel may have its own units.
scale : bool, default=True
    Whether columns may be rescaled, each on its own.
n_jobs : int, optional
    The number of threads; by default, all allowed cores.
random_state : int or RandomState, optional""",
    "readout": """\
alpha : float, sequence of float or "auto", default="auto"
    The ridge penalty, which is the paper's 1 / lambda; or values to choose from.
scoring : {"auto", "squared_error", "accuracy"}, default="auto"
    The held-out score that picks alpha and the size. "auto" is the loss, negated.
fit_intercept : bool, default=True
precision : {"auto", "float64", "float32", "uint8"}, default="auto"
    The type in which hidden outputs are multiplied in training. Sums are always float64.
max_flash, max_ram : int, optional
    The bytes that the model may take on a Cortex-M4, as `export_c` writes it. Flash includes code
    and library routines. RAM is the workspace and the stack, without the caller's input.
keep_statistics : bool or "auto", default="auto"
    Whether `fit` keeps what `partial_fit` and `forget` need; "auto" does up to 2,048 nodes.
verbose : int, default=0
    If not zero, show progress on standard error.""",
    "pruning": """\
ranking : {"forward", "sensitivity"}, default="forward"
    Greedy forward selection, or the paper's eq. 13.
n_keep : int or "auto", default="auto"
    Keep exactly this many nodes.
tol : float or "auto", default="auto"
    Keep the fewest nodes that score within `tol` of the best. "auto" is up to 0.5% of it.""",
    "classifier": """\
class_weight : dict or "balanced", optional
    For a multilabel y, "balanced" or a list of one dict for each label; a row then weighs the
    mean of its labels' weights.
loss : {"auto", "squared_error", "squared_hinge", "log_loss"}, default="auto"
    What the readout minimises. "auto" is squared error, which is plain ridge, if alpha is given or
    the rows are 5,000 or fewer; otherwise the squared hinge or log loss, if held-out rows prefer
    it. Batches are read once, and always get squared error.
early_exit : bool or "auto", default="auto"
    Whether rows that a small first model is sure of stop there. The fitted attributes then
    describe the last exit. "auto" takes exits if they save much time, on over 5,000 rows.
augment : {"shifts", "flips", "handwriting"}, optional
    Also learn distorted copies of each image, and made-up images of no class.""",
    "attributes": """\
alpha_ : float
n_hidden_ : int
    The number of nodes kept.
output_weights_ : ndarray of shape (n_outputs, n_hidden_)
    The readout of the nodes. Two classes have one output.
output_bias_ : ndarray of shape (n_outputs,)
hidden_layer_ : HiddenLayer
    The kept nodes, in the order of `output_weights_`.
coef_, intercept_ : ndarray
    Only with hidden="identity" or wide sparse rows: the outputs are `X @ coef_.T + intercept_`.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's share in moving the outputs: its typical gradient times its spread.
plan_ : dict
    What each "auto" became.
validation_scores_ : ndarray
    At `alpha_`, entry k - 1 is the held-out score of the first k nodes, or NaN if not scored.
score_surface_ : ndarray of shape (len(alphas_), len(sizes_))
    The held-out score, named by `scoring_`, at each of `alphas_` and `sizes_`.""",
    "ranked_attributes": """\
node_order_ : ndarray of shape (n_pool,)
    Pool indices, best first. The first `n_hidden_` are kept. With hidden="identity", they are
    columns of X.
sensitivities_ : ndarray of shape (n_pool,)
    Eq. 13 for the whole pool, in pool order.""",
}


def public(cls: Class) -> Class:
    """Replace each line of a class's docstring that reads `{part}`, and move it to `srelm`."""
    cls.__module__ = "srelm"  # Pickles name it by its public name, which outlives any move.
    cls.__doc__ = re.sub(
        r"(?m)^( *)\{(\w+)\}$", lambda line: indent(_PARTS[line[2]], line[1]), cls.__doc__ or ""
    )
    return cls
