"""Reads a file, gzipped or not, without spending more memory than the limit allows."""

import gzip
import os
import zlib
from pathlib import Path

from outward.errors import InputError, require

PathLike = str | os.PathLike[str]
MAX_BYTES = 2**29
_PIECE = 2**24


def read_bytes(path: PathLike, limit: int = MAX_BYTES) -> bytes:
    pieces, size = [], 0
    too_big = f"the file holds more than the limit of {limit:,} bytes"
    try:
        require(Path(path).stat().st_size <= limit, too_big)
        with (gzip.open if Path(path).suffix.lower() == ".gz" else open)(path, "rb") as file:
            while piece := file.read(_PIECE):
                size += len(piece)
                require(size <= limit, too_big)
                pieces.append(piece)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    return b"".join(pieces)


def read_text(path: PathLike, limit: int = MAX_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
