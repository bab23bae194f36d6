"""Writing files so that a failure never harms what was there before."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pesmith.errors import InputError

PathLike = str | os.PathLike[str]


def _scratch(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


def _refusal(path: PathLike, reason: str | None) -> InputError:
    return InputError(f"Cannot write {path}: {reason}. Choose another place for the output.")


def require_writable(path: PathLike) -> None:
    """Refuse now, before any long work, an output that could not be written later."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise _refusal(path, "it is not a plain file")
    scratch = _scratch(target)
    try:
        scratch.touch(exist_ok=False)
        scratch.unlink()
    except OSError as error:
        raise _refusal(path, error.strerror) from None


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A stream that replaces `path` only once all of it is on the disk."""
    require_writable(path)
    target = Path(path).resolve()
    scratch = _scratch(target)
    try:
        with scratch.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    except OSError as error:
        raise _refusal(path, error.strerror or str(error)) from None
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode())
