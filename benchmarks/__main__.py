"""Run benchmark suites, and write their results into the manual.

A suite is a module of `benchmarks.suites` whose `run()` returns Markdown. That replaces the text
between a page's `<!-- name -->` and `<!-- /name -->` lines. A kernel may have a place of its own,
`<!-- name kernel -->`, so that a run on another CPU leaves its figures alone. The page is
benchmarks.md, unless the suite names another as `PAGE`.
"""

import argparse
import os
import pkgutil
import platform
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import DOCS
from srelm._compute.threads import count_threads
from srelm._core.kernel import current_kernel

SUITES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])]
# These pin OpenBLAS to an older kernel, which would slow the peers.
BLAS_OVERRIDES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}


def describe_machine(peers: tuple[str, ...], n_cores: int) -> str:
    import cpuinfo
    import threadpoolctl

    blas = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }
    cpu = cpuinfo.get_cpu_info()
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", *peers))
    return (
        f"<sub>{cpu['brand_raw']} (family {cpu.get('family')}, model {cpu.get('model')}), "
        f"{n_cores} core{'s' * (n_cores > 1)}, kernel `{current_kernel().name}`, "
        f"{', '.join(sorted(blas))}; Python {platform.python_version()}, {packages}.</sub>"
    )


def run_suite(name: str) -> None:
    suite = import_module(f"benchmarks.suites.{name}")
    n_cores = count_threads(None)  # Once a Dask cluster has been started, it would be one.
    text = f"{suite.run()}\n\n{describe_machine(suite.PEERS, n_cores)}"
    print(text)
    page = DOCS / getattr(suite, "PAGE", "benchmarks.md")
    before, own_place = page.read_text("utf-8"), f"{name} {current_kernel().name}"
    place = own_place if f"<!-- {own_place} -->" in before else name
    block = re.compile(f"(?<=<!-- {place} -->\n).*?(?=<!-- /{place} -->)", re.DOTALL)
    written, n_blocks = block.subn(lambda _: text + "\n", before)
    if n_blocks != 1:
        sys.exit(f"{page} has no place for the suite {name!r}.")
    page.write_text(written, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    names = parser.parse_args().suites or SUITES
    if unknown := set(names) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    if len(names) == 1 and not BLAS_OVERRIDES & set(os.environ):
        run_suite(names[0])
        return
    environment = {key: value for key, value in os.environ.items() if key not in BLAS_OVERRIDES}
    for name in names:  # A process for each, so that none inherits another's threads or memory.
        subprocess.run([sys.executable, "-m", "benchmarks", name], env=environment, check=True)


if __name__ == "__main__":
    main()
