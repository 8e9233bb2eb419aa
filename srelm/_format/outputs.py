"""Writing files. Only an earlier output of the same kind is replaced, and only by a whole one."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

PathLike = str | os.PathLike[str]

HEAD_BYTES = 2**24  # Enough for a header of CSV that names 10,000 classes.
# Their entries stand for open streams, even where a shell has redirected those to files.
STREAM_FOLDERS = tuple(map(Path, ("/dev", "/dev/fd", "/proc/self/fd")))


class Kind(NamedTuple):
    """A kind of output, and the test that recognises its file by the first bytes."""

    noun: str
    recognises: Callable[[bytes], object]
    false_suffixes: tuple[str, ...] = ()  # of other formats that a user may be hoping for


def check_output(path: PathLike, kind: Kind, inputs: Iterable[PathLike] = ()) -> None:
    """Fail now, and not after long work, if `path` is among the inputs or cannot be written."""
    path = Path(path)
    if _has_content(path) and any(_holds(Path(each), path, set()) for each in inputs):
        raise _refusal(path, "Writing it would destroy an input, or a file in a folder of inputs")
    if not _is_stream(path):  # Opening a pipe twice would end its reader.
        with _drafting(path, kind):
            pass


@contextmanager
def open_output(path: PathLike, kind: Kind) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only once the block has ended well.

    A path that cannot be written fails on entry. As with `open`, a link is followed, an old file's
    permissions are kept, and a device or a pipe is written to rather than replaced.
    """
    with _drafting(Path(path), kind) as draft:
        yield draft.file
        draft.finish()
        draft.publish()


def write_together(outputs: Mapping[Path, tuple[Kind, bytes]]) -> None:
    """Write small files that belong together: all of them, or none."""
    with ExitStack() as drafts, ExitStack() as undoing:
        ready = []
        for path, (kind, content) in outputs.items():
            ready.append(draft := drafts.enter_context(_drafting(path, kind)))
            draft.file.write(content)
            draft.finish()
        for draft in ready:
            if draft.target.is_file():
                spare = drafts.enter_context(_spare_name(draft.target))
                shutil.copy2(draft.target, spare)
                draft.publish()
                undoing.callback(spare.replace, draft.target)
            elif not draft.target.exists():
                draft.publish()
                undoing.callback(draft.target.unlink)
        undoing.pop_all()


class _Draft(NamedTuple):
    """An output while it is written. A stream has no `temporary` file, and is written directly."""

    path: Path
    kind: Kind
    file: BinaryIO
    temporary: Path | None

    @property
    def target(self) -> Path:
        return self.path.resolve()

    def finish(self) -> None:
        self.file.flush()
        if self.temporary:
            os.fsync(self.file.fileno())
            self.file.close()  # Windows cannot rename an open file.

    def publish(self) -> None:
        if self.temporary:
            _check_kind(self.path, self.kind)  # Another file may have come there meanwhile.
            self.temporary.replace(self.target)


@contextmanager
def _drafting(path: Path, kind: Kind) -> Iterator[_Draft]:
    if _is_stream(path):
        with path.open("ab") as file:
            yield _Draft(path, kind, file, None)
        return

    _check_kind(path, kind)
    with _spare_name(path.resolve()) as temporary:
        try:
            with temporary.open("xb") as file:
                if path.exists():
                    path.open("ab").close()  # Renaming would ignore that it is read-only.
                    shutil.copymode(path, temporary)
                yield _Draft(path, kind, file, temporary)
        except OSError as error:
            if error.filename == str(temporary) or error.errno in (errno.ENOSPC, errno.EFBIG):
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise


@contextmanager
def _spare_name(neighbour: Path) -> Iterator[Path]:
    """A path in the same folder, at which nothing is left afterwards."""
    spare = neighbour.with_name(f".srelm-{secrets.token_hex(8)}.tmp")
    try:
        yield spare
    finally:
        if spare.exists():
            spare.unlink()


def _is_stream(path: Path) -> bool:
    is_special = not (path.is_file() or path.is_dir()) or path.parent in STREAM_FOLDERS
    return path.exists() and is_special


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _check_kind(path: Path, kind: Kind) -> None:
    if path.suffix.lower() in kind.false_suffixes:
        raise ValueError(f"{path}: srelm does not write {kind.noun} as {path.suffix}.")
    if _has_content(path):
        with path.open("rb") as file:
            head = file.read(min(HEAD_BYTES, path.stat().st_size))
        if not kind.recognises(head):
            raise _refusal(path, f"It is not {kind.noun} that srelm wrote, so it is not replaced")


def _holds(place: Path, file: Path, seen: set[Path]) -> bool:
    """Whether `place` is the file, or a folder that leads to it, through links too."""
    if not os.access(place, os.R_OK):
        return False
    if not place.is_dir():
        return place.samefile(file)
    if (folder := place.resolve()) in seen:
        return False
    seen.add(folder)
    return any(_holds(entry, file, seen) for entry in folder.iterdir())


def _refusal(path: Path, cause: str) -> FileExistsError:
    return FileExistsError(errno.EEXIST, f"{cause}. Write elsewhere, or move it away", str(path))
