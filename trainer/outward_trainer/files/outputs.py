"""The one place that decides whether an output may be written.

A file is replaced only if its content shows it to be Outward's own output of the same kind. That also guards the
inputs that no command line names, such as a system's controller and a model's external weights.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from outward.interface.commands import InputError, PathLike, at, read_bytes, require
from outward_trainer.files.atomic import write_atomically

PRODUCER = "outward"  # of our ONNX files
LONGEST_NAME = 255  # bytes, on the usual file systems
_SIGNATURE = b"# Written by Outward, which replaces this file only while it is unchanged: "


class Kind(NamedTuple):
    words: str
    is_ours: Callable[[bytes], object]


def _is_certificate(data: bytes) -> bool:
    """As we wrote it, even if it was cut short, or as another program has laid it out since."""
    from outward.interface.certificates import parse_certificate

    if re.match(rb'\{\s*"version":\s*[12],\s*"claim":\s*\{\s*"kind":\s*"(network|dataset|system)"', data):
        return True
    return bool(parse_certificate(data.decode("utf-8-sig", "replace")))


def _is_page(data: bytes) -> bool:
    return data.startswith(b"<!doctype html>") and b'<p class="subject">Outward certificate' in data


def _is_model(data: bytes) -> bool:
    from google.protobuf.message import DecodeError
    from onnx import ModelProto

    try:
        return ModelProto.FromString(data).producer_name == PRODUCER
    except DecodeError:
        return False


def signed(text: bytes) -> bytes:
    """People edit system files. A first line with a checksum tells ours from one that holds their work."""
    return _SIGNATURE + hashlib.sha256(text).hexdigest()[:16].encode() + b"\n" + text


def _is_signed(data: bytes) -> bool:
    data = data.replace(b"\r\n", b"\n")
    return data == signed(data.partition(b"\n")[2])


CERTIFICATE = Kind("a certificate", _is_certificate)
PAGE = Kind("a page", _is_page)
MODEL = Kind("a model", _is_model)
RESULT = Kind("a result file", re.compile(rb"(unsat|timeout|unknown|error)\s*\Z|sat\s*(\(|\w+ \w+ \[|\Z)").match)
SYSTEM = Kind("an unedited system file", _is_signed)  # write `signed(text)`


def write_output(path: PathLike, kind: Kind, data: bytes) -> None:
    require_writable(path, kind)
    write_atomically(path, data)


def require_writable(path: PathLike, kind: Kind, *inputs: PathLike) -> None:
    """Call it before the work, so that neither the work nor a file is lost. It changes nothing on the disk."""
    try:
        with at(path):
            target = Path(os.path.realpath(path))
            require(not any(_is_same_file(target, each) for each in inputs), "the output would replace an input")
            require(not target.is_dir(), "this is a folder; name a file")
            require(not os.path.exists(path) or os.access(path, os.W_OK), "cannot be written: it is read-only")
            if is_stream(path):
                return
            _try_folder(target)
            if target.exists() and target.stat().st_size:  # an empty file, as from mktemp, holds nothing to lose
                advice = "choose another name, or remove it"
                require(_is_ours(path, kind), f"this file exists, and is not {kind.words} that Outward wrote; {advice}")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def require_writable_folder(folder: PathLike) -> None:
    try:
        require(os.path.isdir(folder) or not os.path.exists(folder), f"{folder}: this is a file; name a folder")
        with at(folder):
            _try_folder(Path(os.path.realpath(folder), "file"))
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None


def is_stream(path: PathLike) -> bool:
    """Such as a pipe or a device, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _is_same_file(target: Path, other: PathLike) -> bool:
    if target.exists() and os.path.exists(other):
        return target.samefile(other)
    return target == Path(os.path.realpath(other))


def _is_ours(path: PathLike, kind: Kind) -> bool:
    try:
        return bool(kind.is_ours(read_bytes(path)))
    except InputError:
        return False


def _try_folder(target: Path) -> None:
    """Only making a file shows that one can be made: permissions say nothing of a read-only mount."""
    nearest = next(folder for folder in target.parents if folder.exists())
    require(nearest.is_dir(), "its folder is a file")
    require(all(len(os.fsencode(part)) <= LONGEST_NAME for part in target.parts), "the name is too long")
    tempfile.TemporaryFile(dir=nearest).close()
