"""Reads numpy's .npz archives: within the limit on size, and never a pickle."""

import zipfile
from collections.abc import Sequence

import numpy as np

from outward.errors import InputError, require
from outward.files import MAX_BYTES, PathLike


def read_arrays(path: PathLike, names: Sequence[str] | None = None, limit: int = MAX_BYTES) -> dict[str, np.ndarray]:
    """The arrays named, or all of them. `limit` is on their unpacked bytes. The caller names the file in errors."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}
            names = list(members) if names is None else names
            require(set(names) <= set(members), f"needs the arrays {', '.join(names)}, but has {', '.join(members)}")
            size = sum(members[name].file_size for name in names)
            require(size <= limit, f"its arrays hold more than the limit of {limit:,} bytes")
            arrays = {}
            for name in names:
                with archive.open(members[name]) as file:
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
            return arrays
    except InputError:
        raise
    except zipfile.BadZipFile as error:
        raise InputError(f"is no .npz file, or is damaged: {error}") from None
    except ValueError as error:
        raise InputError(f"cannot be read, as it is not an .npz of numbers or text: {error}") from None
    except Exception as error:  # each decompressor, and the parser of an array's header, has errors of its own
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
