"""Certificates, and their verdicts."""

from outward.certificate.codec import annotations, decode, encode, is_required
from outward.certificate.document import (
    MAX_VALUES,
    VERSION,
    Certificate,
    canonical,
    digest,
    parse_certificate,
    require_certificate_name,
)
from outward.certificate.hashes import by_hash
from outward.certificate.tensors import DTYPES, MAX_AXES, MAX_SPARSE_BYTES, sparse_places, written_compactly
from outward.claims.wording import at_least, at_most, exactly, in_quotes, shortened
from outward.demands import Demands, OwnFiles
from outward.tools.explanation import AnyClaim, assumptions, model_in_words
from outward.verdict import judge

__all__ = [
    "DTYPES",
    "MAX_AXES",
    "MAX_SPARSE_BYTES",
    "MAX_VALUES",
    "VERSION",
    "AnyClaim",
    "Certificate",
    "Demands",
    "OwnFiles",
    "annotations",
    "assumptions",
    "at_least",
    "at_most",
    "by_hash",
    "canonical",
    "decode",
    "digest",
    "encode",
    "exactly",
    "in_quotes",
    "is_required",
    "judge",
    "model_in_words",
    "parse_certificate",
    "require_certificate_name",
    "shortened",
    "sparse_places",
    "written_compactly",
]
