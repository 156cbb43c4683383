"""Lets a package name its public calls in `__init__.pyi` without importing them, so that a command loads little."""

from typing import Any, NoReturn

try:
    from lazy_loader import attach_stub
except ModuleNotFoundError:  # only the checker is installed; `certify` must still start, to name the extra it needs

    def attach_stub(package: str, filename: str) -> Any:
        def refuse(name: str) -> NoReturn:
            error = AttributeError if name.startswith("_") else ModuleNotFoundError
            raise error(f'{package}.{name} needs an extra: in a clone of Outward, pip install ".[train]"')

        return refuse, list, []
