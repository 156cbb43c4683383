"""Writes files so that an interruption never leaves half of one."""

import os
import secrets
from pathlib import Path

from outward.errors import InputError
from outward.files import PathLike


def write_atomically(path: PathLike, data: bytes) -> None:
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if target.exists() and not target.is_file():  # such as a pipe or a device, which must not be replaced
            target.write_bytes(data)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
