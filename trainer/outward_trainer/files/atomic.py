"""Writes files so that an interruption never leaves half of one. `outputs.py` decides whether one may be written."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from outward.interface.commands import InputError, PathLike


def write_atomically(path: PathLike, data: bytes) -> None:
    with _reporting(path):
        if os.path.exists(path) and not os.path.isfile(path):  # such as a pipe or a device, which must not be replaced
            Path(path).write_bytes(data)
            return
    with drafted(path, data) as draft:
        put_in_place(draft, path)


@contextmanager
def drafted(path: PathLike, data: bytes) -> Iterator[Path]:
    """A hidden file beside `path` that holds `data`. It is removed at the end, unless it was put in place."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part" + ".gz" * (Path(path).suffix.lower() == ".gz"))
    try:
        with _reporting(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)  # a private file stays private
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        if os.path.exists(draft):
            draft.unlink()


def put_in_place(draft: Path, path: PathLike) -> None:
    with _reporting(path):
        draft.replace(os.path.realpath(path))


@contextmanager
def _reporting(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
