"""`certify train` as a module, for `torchrun -m outward_trainer.robust.command`."""

import sys
from collections.abc import Sequence

from outward_trainer.cli.main import main as certify


def main(arguments: Sequence[str] | None = None) -> int:
    return certify(["train", *(sys.argv[1:] if arguments is None else arguments)])


if __name__ == "__main__":
    sys.exit(main())
