"""The one exception that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Input that cannot be used. The message names the file, the place and the cause."""

    def __init__(self, message: str) -> None:
        """A message may quote a name of any length. The place is at its start, and the advice at its end."""
        super().__init__(message if len(message) <= 1500 else f"{message[:1000]} … {message[-400:]}")


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put `place` before the message of an InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
