"""Build exported C for a Cortex-M, measure it, and run it in QEMU."""

import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from srelm._network.codegen.literals import c_type
from srelm._typing import Array


class Board(NamedTuple):
    machine: str
    options: str
    flash: int
    ram: int
    instructions_per_tick: float  # QEMU is told to take a nanosecond for each instruction.


BOARDS = {
    "Cortex-M4": Board(
        "mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", 2**22, 2**16, 40
    ),
    "Cortex-M0": Board("microbit", "-mcpu=cortex-m0", 2**18, 2**14, 62.5),
}
COMPILER = "arm-none-eabi-gcc -Os -mthumb -nostartfiles -ffunction-sections -fdata-sections"
LAYOUT = """MEMORY {{ FLASH : ORIGIN = 0, LENGTH = {}  RAM : ORIGIN = 0x20000000, LENGTH = {} }}
SECTIONS {{
  .text : {{ KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.ARM.exidx*) . = ALIGN(4); }} > FLASH
  .data : {{ data_start = .; *(.data*) . = ALIGN(4); data_end = .; }} > RAM AT > FLASH
  .bss : {{ *(.bss*) *(COMMON) . = ALIGN(4); zeros_end = .; }} > RAM
  data_image = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}}
"""
WORKSPACE = '#include "model.h"\nmodel_workspace work;\n'
CALLER = """int label(const {item} *row) {{
    {number} outputs[MODEL_N_OUTPUTS];
    return model_run{suffix}(row, &work, outputs) ? model_winner(outputs) : -1;
}}
"""


class Run(NamedTuple):
    labels: Array
    instructions: Array
    stack: int  # bytes


def shell(command: str, folder: Path | None = None) -> str:
    return subprocess.check_output(shlex.split(command), cwd=folder, text=True, timeout=900)


def write_caller(folder: Path, dtype: np.dtype, number: str = "float") -> None:
    """For model.c, and rows of this type."""
    suffix = {"uint8": "_bytes", "int16": "_int16"}.get(dtype.name, "")
    code = CALLER.format(item=c_type(dtype), number=number, suffix=suffix)
    (folder / "caller.c").write_text(WORKSPACE + code)


def link(folder: Path, sources: str, options: str = "") -> tuple[int, int]:
    """The flash and the static RAM of some sources on a Cortex-M4, with their library routines."""
    target = f"{BOARDS['Cortex-M4'].options} --specs=nano.specs -Wl,--entry=0"
    shell(f"{COMPILER} {target} {options} {sources} -lm -o linked", folder)
    code, data, zeros = map(int, shell("arm-none-eabi-size linked", folder).split()[6:9])
    return code + data, data + zeros


def link_model(folder: Path) -> tuple[int, int]:
    """Those of all that model.c defines, and of a workspace."""
    (folder / "work.c").write_text(WORKSPACE)
    return link(folder, "model.c work.c")


def run(folder: Path, sources: str, X: Array, board: str = "Cortex-M4") -> Run:
    """Give each row to `label`, which one of the sources defines."""
    machine, options, flash, ram, instructions_per_tick = BOARDS[board]
    (folder / "layout.ld").write_text(LAYOUT.format(flash, ram))
    X.tofile(folder / "rows")
    main = shlex.quote(str(Path(__file__).with_suffix(".c")))
    linking = "--specs=nano.specs -T layout.ld -Wl,--gc-sections"
    shell(f"{COMPILER} {options} {linking} -DROW_BYTES={X[0].nbytes} {main} {sources} -lm", folder)
    quiet = "-display none -monitor none -serial null"
    shell(
        f"qemu-system-arm -M {machine} {quiet} -semihosting -icount shift=0 -kernel a.out", folder
    )
    results = np.fromfile(folder / "results", np.int32)
    labels, ticks = results[:-1].reshape(len(X), 2).T
    return Run(labels, ticks * instructions_per_tick, int(results[-1]))
