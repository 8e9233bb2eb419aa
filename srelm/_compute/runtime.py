"""Options that change how a fit runs, but not its result."""

from dataclasses import dataclass

from tqdm import tqdm


@dataclass(frozen=True)
class Runtime:
    n_threads: int = 1
    verbose: bool = False

    def quiet(self) -> "Runtime":
        return Runtime(self.n_threads)

    def progress(self, stage: str, unit: str, total: int | None = None) -> tqdm:
        """A progress bar on standard error, which stays silent unless `verbose`."""
        return _Bar(desc=stage, unit=f" {unit}", total=total, disable=not self.verbose, leave=False)


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor thread would outlive the fit, and make forks unsafe.
