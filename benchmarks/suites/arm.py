"""The Arm kernels' inner loops on bytes, as llvm-mca models them. Nothing here is timed."""

import os
import re
import subprocess
from pathlib import Path

from benchmarks.harness import table

PEERS = ()
SOURCE = Path(__file__).parents[2] / "srelm/_core/kernels/neon.c"
COMPILER, MCA = "aarch64-linux-gnu-gcc", os.environ.get("LLVM_MCA", "llvm-mca")
EXTENSIONS = {"neon_dot": "dotprod", "neon_i8mm": "dotprod+i8mm"}
CORES = {
    "neon_dot": ("neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2", "apple-m1"),
    "neon_i8mm": ("neoverse-n2", "neoverse-v1", "neoverse-v2", "apple-m2"),
}
FUNCTIONS = {"apply_affine": "Nodes", "convolve_panel": "Filters"}
DOT = re.compile(r"\s*su?dot\s")


def output_of(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def widest_loop(assembly: str, function: str) -> list[str]:
    """Of the function's loops with no branch inside, that of a whole tile: it has most dots."""
    body = re.split(rf"^{function}\S*:$", assembly, flags=re.M)[1].split("\t.size")[0]
    body = re.sub(r"^(#|//).*\n", "", body, flags=re.M)
    loops = re.finditer(r"^(\.L\d+):\n((?:\t.*\n)+?\t(?:b\.?\w\w|cbn?z)\t.*\1)$", body, re.M)
    shortest_first = sorted((loop[2].splitlines() for loop in loops), key=len)
    return max(shortest_first, key=lambda lines: len(dots_of(lines)))


def dots_of(lines: list[str]) -> list[str]:
    return list(filter(DOT.match, lines))


def cycles(lines: list[str], core: str) -> int:
    report = output_of(MCA, "-mtriple=aarch64", f"-mcpu={core}", text="\n".join(lines))
    return int(report.split("Total Cycles:")[1].split()[0])


def run() -> str:
    rows = []
    for kernel, extensions in EXTENSIONS.items():
        options = f"-O3 -march=armv8.2-a+{extensions} -DSRELM_BITS=32 -DSRELM_ROUTINES=neon -S -o -"
        assembly = output_of(COMPILER, *options.split(), SOURCE)
        loops = [widest_loop(assembly, function) for function in FUNCTIONS]
        # The peak is the rate of as many independent dot products, with nothing else to do.
        peak = dots_of(loops[0])
        for core in CORES[kernel]:
            best = len(peak) / cycles(peak, core)
            shares = [len(dots_of(loop)) / cycles(loop, core) / best for loop in loops]
            rows.append([f"`{kernel}`", core, *(f"{share:.0%}" for share in shares)])
    llvm = re.findall(r"LLVM version (\S+)", output_of(MCA, "--version"))[0]
    gcc = output_of(COMPILER, "-dumpfullversion").strip()
    return table([f"GCC {gcc}, LLVM {llvm}", "Core", *FUNCTIONS.values()], rows)
