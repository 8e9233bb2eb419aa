"""The flash and RAM that exported C takes on a Cortex-M4, without compiling it.

Constants and the workspace are counted. The sizes of code are the largest that GCC 12 gives each
template at -Os, with newlib. The `microcontroller` stage of CI holds the totals to the linker's.
"""

import re

import numpy as np

from srelm._model.budget import Footprint
from srelm._network.codegen.c_source import CSource
from srelm._typing import Array

# For each template: its bytes of code, and of stack with all that it calls. One that may call
# memset, as a compiler makes some loops do, is in CLEARS too.
WITH_FLOATS = {
    "acceptance": (88, 0),
    "are_within": (84, 8),
    "boxes": (168, 56),
    "category": (1_160, 150),
    "cell": (24, 0),
    "classification": (390, 0),
    "columns": (104, 48),
    "copy": (20, 0),
    "counts": (204, 0),
    "date": (208, 0),
    "envelope": (500, 24),
    "is_familiar": (20, 0),
    "math/asinh": (196, 0),
    "math/cos": (144, 0),
    "math/exp": (176, 0),
    "math/sqrt": (76, 0),
    "math/tanh": (24, 0),
    "multilabel": (190, 0),
    "no_acceptance": (8, 0),
    "norm": (64, 0),
    "scaling": (144, 56),
    "signal_envelope": (280, 24),
    "signal_filters": (380, 136),
    "small/affine": (220, 88),
    "small/convolution": (470, 104),
    "small/moment": (116, 0),
    "small/readout": (72, 0),
    "small/responses": (156, 0),
    "small/view": (56, 0),
    "stream": (110, 0),
    "table": (540, 8),
    "tracks": (296, 0),
}
WITH_DOUBLES = WITH_FLOATS | {
    "acceptance": (124, 0),
    "affine": (116, 48),
    "are_within": (80, 40),
    "boxes": (188, 56),
    "category": (1_160, 230),
    "classification": (610, 40),
    "columns": (140, 56),
    "convolution": (730, 120),
    "counts": (240, 0),
    "dots_of_reals": (264, 330),
    "envelope": (800, 170),
    "is_familiar": (4, 0),
    "moment": (168, 0),
    "multilabel": (330, 40),
    "narrow": (108, 32),
    "no_acceptance": (16, 0),
    "norm": (100, 0),
    "products": (280, 360),
    "radial": (116, 88),
    "readout": (120, 350),
    "responses": (192, 0),
    "scaling": (188, 64),
    "signal_envelope": (400, 100),
    "signal_filters": (380, 150),
    "stream": (124, 0),
    "table": (560, 120),
    "tracks": (320, 0),
    "widen": (40, 0),
}
ENTRY_POINTS = ("run", "run_integers", "small/run")
ENTRY, STATEMENT, ENTRY_STACK = 12, 17, 80  # bytes
CLEARS = ("signal_filters", "convolution", "dots_of_reals")
MEMSET = 176
# Software doubles, and then each function of libm with what it brings in.
DOUBLES, LIBM_RAM = 2_060, 104
LIBM = {
    "exp": 2_260,
    "expf": 660,
    "sqrt": 570,
    "sqrtf": 110,
    "rintf": 200,
    "fmax": 200,
    "floor": 300,
    "asinh": 3_650,
    "cos": 5_450,
    "cosf": 4_160,
    "tanh": 1_850,
    "tanhf": 970,
}
LIBM_STACK, COSINE_STACK = 128, 800
POINTER = ALIGNMENT = 4


def measure(source: CSource) -> Footprint:
    sizes = WITH_FLOATS if source.is_small else WITH_DOUBLES
    templates = [template for template, _ in source.definitions]
    code, stacks = zip(*(sizes.get(template, (0, 0)) for template in templates), strict=True)
    bodies = (text for template, text in source.definitions if template in ENTRY_POINTS)
    flash = sum(code) + sum(ENTRY + STATEMENT * text.count(";") for text in bodies)
    flash += MEMSET * any(template in CLEARS for template in templates)
    flash += _constants([*source.arrays.values(), *source.public_arrays])
    ram = ENTRY_STACK + max(stacks) + 24 * ("stream" in templates)
    ram += _aligned(sum(b.size * np.dtype(b.dtype).itemsize for b in source.buffers.values()), 8)
    if not source.is_small:
        text = re.sub(r"(?s)/\*.*?\*/", "", "".join(text for _, text in source.definitions))
        called = LIBM.keys() & re.findall(r"\b(\w+)\(", text)
        flash += DOUBLES + sum(LIBM[name] for name in called) + LIBM_RAM * bool(called)
        ram += LIBM_RAM + (COSINE_STACK if called & {"cos", "cosf"} else LIBM_STACK)
    return Footprint(flash, ram)


def _constants(arrays: list[Array]) -> int:
    texts = {text for array in arrays if array.dtype == object for text in array.tolist()}
    sizes = (POINTER * a.size if a.dtype == object else a.nbytes for a in arrays)
    # A NUL takes two bytes, and another ends the text.
    n_bytes = sum(len(text.encode(errors="surrogatepass")) + text.count("\0") + 1 for text in texts)
    return sum(_aligned(size, ALIGNMENT) for size in sizes) + n_bytes


def _aligned(size: int, unit: int) -> int:
    return size + -size % unit
