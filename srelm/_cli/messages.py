"""What commands say: notes, errors without a traceback, and aligned text."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import click

from srelm._cli.streams import dependable_streams
from srelm._format.labels import printable
from srelm._notices import listening

INTERRUPTED = 130  # What a shell reports for SIGINT.
MAX_WIDTH = 60  # to which a column is padded. A longer text pushes its own line aside.
NO_MEMORY = "There is not enough memory. Free some, or give the command a smaller job."


class PoliteGroup(click.Group):
    """Prints notices, and errors that a user can put right, as lines on standard error."""

    def main(self, *arguments: Any, **settings: Any) -> Any:
        with dependable_streams():
            return super().main(*arguments, **settings)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _explaining_errors():  # --help and --version print from here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        say_once = cache(lambda text: click.echo(f"Note: {text}", err=True))
        try:
            with _explaining_errors(), listening(lambda notice: say_once(str(notice))):
                return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.EPIPE:
            raise  # click ends quietly on a closed pipe.
        name = f"{error.filename}: " if error.filename else ""
        message = f"{name}{error.strerror}." if error.strerror else str(error)
        raise click.ClickException(message) from error
    except MemoryError as error:
        # srelm's own refusals are sentences. NumPy's, Arrow's and C++'s tell of one allocation.
        is_explained = type(error) is MemoryError and str(error).endswith(".")
        raise click.ClickException(str(error) if is_explained else NO_MEMORY) from error
    except (ValueError, ModuleNotFoundError) as error:
        raise click.ClickException(str(error)) from error


def echo_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print names and values in two columns."""
    fields = list(fields)
    width = _width(name for name, _ in fields)
    for name, value in fields:
        click.echo(f"{printable(name):<{width}}  {printable(value)}")


def echo_table(rows: Iterable[Sequence[object]]) -> None:
    """Print a table, with its first column flush left and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *widths = map(_width, zip(*cells, strict=True))
    for label, *figures in cells:
        click.echo("  ".join([label.ljust(first), *map(str.rjust, figures, widths)]))


def _width(texts: Iterable[str]) -> int:
    return max((len(text) for text in texts if len(text) <= MAX_WIDTH), default=0)
