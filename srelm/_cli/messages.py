"""What commands say: notes, errors without a traceback, and aligned text."""

import errno
import logging
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import click

INTERRUPTED = 130  # What a shell reports for SIGINT.


class PoliteGroup(click.Group):
    """Turns what a user can put right into a line on standard error."""

    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("srelm"), _NoteHandler()
        logger.addHandler(handler)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _note(message)
                return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly on a closed pipe.
            name = f"{error.filename}: " if error.filename else ""
            message = f"{name}{error.strerror}." if error.strerror else str(error)
            raise click.ClickException(message) from error
        except (ValueError, MemoryError, ModuleNotFoundError) as error:
            raise click.ClickException(str(error) or "There is not enough memory.") from error
        finally:
            logger.removeHandler(handler)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _note(record.getMessage())


def _note(message: object) -> None:
    click.echo(f"Note: {message}", err=True)


def echo_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print names and values in two columns."""
    fields = list(fields)
    width = max(len(name) for name, _ in fields)
    for name, value in fields:
        click.echo(f"{_printable(name):<{width}}  {_printable(value)}")


def echo_table(rows: Iterable[Sequence[object]]) -> None:
    """Print a table, with its first column flush left and the others flush right."""
    cells = [[_printable(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for label, *figures in cells:
        click.echo("  ".join([label.ljust(first), *map(str.rjust, figures, widths)]))


def _printable(value: object) -> str:
    """Labels come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
