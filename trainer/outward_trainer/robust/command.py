"""`certify train` as a module, for `torchrun -m outward_trainer.robust.command`."""

import os
import sys
from collections.abc import Sequence

from outward_trainer.cli.main import main as certify


def main(arguments: Sequence[str] | None = None) -> int:
    return certify(["train", *(sys.argv[1:] if arguments is None else arguments)])


if __name__ == "__main__":
    status = main()
    if os.environ.get("RANK", "0") != "0":
        # It ends right after its last message, and has written nothing. If gloo's thread is still releasing that
        # message when the interpreter shuts down, the process aborts, and torchrun then kills the leader too.
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
