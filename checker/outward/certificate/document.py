"""The certificate file. `docs/format.md` describes it."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, Literal, NoReturn

from outward.certificate.codec import decode, encode, sparse_bytes
from outward.certificate.tensors import MAX_SPARSE_BYTES, base64_pieces, written_compactly
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.claim import SystemClaim
from outward.errors import InputError, require
from outward.files import PathLike, read_text
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.points import Point
from outward.kernel.proof.tree import Proof

VERSION: Final = 2  # as written. It only tells an older checker to upgrade: no meaning depends on it
MAX_VALUES = 2**23
MAKERS = {".onnx": "prove", ".vnnlib": "prove", ".toml": "lyapunov"}  # the files that users take for certificates


@dataclass(frozen=True)
class Certificate:
    """The format grows only by keys that default to None, which the digest leaves out. So old digests never change."""

    version: Literal[1, 2]
    claim: NetworkClaim | DatasetClaim | SystemClaim
    proofs: tuple[Proof, ...] = ()  # one for each obligation
    counterexample: dict[str, Point] | None = None  # in place of the proofs
    provenance: dict[str, str] = field(default_factory=dict)  # the checker ignores it


def require_certificate_name(path: PathLike) -> None:
    maker = MAKERS.get(Path(str(path).lower().removesuffix(".gz")).suffix)
    require(not maker, f"this is not a certificate; `certify {maker}` makes one from it")


def read_certificate_text(path: PathLike) -> str:
    require_certificate_name(path)
    return read_text(path)


def parse_certificate(text: str) -> Certificate:
    require(sum(map(text.count, ",[{")) <= MAX_VALUES, f"the file has more than {MAX_VALUES:,} JSON values")
    room = MAX_SPARSE_BYTES

    def table_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal room
        room -= sparse_bytes(table := _without_duplicates(pairs))
        require(room >= 0, f"its sparse tensors stand for more than {MAX_SPARSE_BYTES:,} bytes")
        return table

    try:
        document = json.loads(text, object_pairs_hook=table_of, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the file ends too early; it may be truncated" if cut else f"not JSON ({error.msg})"
        raise InputError(f"line {error.lineno}, column {error.colno}: {cause}") from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply, or holds a huge number") from None
    version = document.get("version") if isinstance(document, dict) else None
    require(version is not None, "this is not a certificate: it has no version")
    newer = type(version) is int and version > VERSION
    require(not newer, f"its format version is newer than {VERSION}, which this checker reads; upgrade Outward")
    return decode(Certificate, document)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        require(key not in table, f"the key {key[:40]!r} appears twice in one object")
        table[key] = value
    return table


def _refuse_constant(name: str) -> NoReturn:
    raise InputError(f"{name} is not a JSON number")


def _sorted_json(encoded: Any, **options: Any) -> str:
    return json.dumps(encoded, sort_keys=True, separators=(",", ":"), allow_nan=False, **options)


def canonical(value: Any) -> str:
    return _sorted_json(encode(value))


def same_text(first: Any, second: Any) -> bool:
    """Whether their `canonical` texts are equal, without writing out the zeros of sparse tensors."""
    return _sorted_json(encode(first, written_compactly)) == _sorted_json(encode(second, written_compactly))


def digest(value: Any) -> str:
    """The SHA-256 of the `canonical` text, which is never held whole: each tensor's data is hashed in its turn."""
    gap, arrays = os.urandom(16).hex(), list[Array]()  # no file can foresee this text, and so contain it

    def left_out(array: Array) -> str:
        arrays.append(array)
        return gap

    encoded = encode(value, lambda array: {"dtype": array.dtype.name, "shape": list(array.shape), "data": array})
    first, *rest = _sorted_json(encoded, default=left_out).split(gap)
    found = hashlib.sha256(first.encode())
    for array, following in zip(arrays, rest, strict=True):
        for piece in base64_pieces(array):
            found.update(piece)
        found.update(following.encode())
    return found.hexdigest()
