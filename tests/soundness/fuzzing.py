"""Feeds the readers damaged files, under caps on memory and time: `python -m soundness.fuzzing FOLDER READER=COUNT...`.

It prints, as JSON, how many inputs had each outcome, and which of the checker's functions the first ones reached. The
folder keeps the first input with each fault. After a hang, the input is in its folder `current`.
"""

import json
import resource
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

from outward.errors import InputError
from soundness import fuzzed_data, fuzzed_texts, fuzzed_trainer

MOST_BYTES, MOST_SECONDS = 2**31, 20
TRACED = 10  # inputs of each reader
READERS = {reader.__name__: reader for reader in fuzzed_texts.READERS + fuzzed_data.READERS + fuzzed_trainer.READERS}


def outcome(reader, number, folder):
    """Any exception that this raises is a fault."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)  # its signal ends the process, even inside C code
    try:
        READERS[reader](np.random.default_rng(number), folder, number)
    except InputError as error:
        assert 10 < len(str(error)) < 2000 and "memory ran out" not in str(error), str(error)[:2000]
        return "refused"
    return "read"


def main(folder, *orders):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    np.seterr(all="ignore")
    outcomes, faults, reached = {}, {}, set()

    def note(frame, event, argument):
        reached.add(f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}")

    for reader, count in (order.split("=") for order in orders):
        outcomes[reader], start = Counter(), time.process_time()
        for number in range(int(count)):
            sys.settrace(note if number < TRACED else None)
            try:
                outcomes[reader][outcome(reader, number, Path(folder, "current"))] += 1
            except Exception as error:
                own = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame[0]]
                if (fault := f"{type(error).__name__} in {own[-1].name}") not in faults:
                    kept = Path(folder, "current").rename(Path(folder, f"{reader}-{number}"))
                    faults[fault] = f"{kept}\n{traceback.format_exc()[-1500:]}"
        print(f"{reader}: {dict(outcomes[reader])} in {time.process_time() - start:.1f} s", file=sys.stderr)
    print(json.dumps({"readers": list(READERS), "outcomes": outcomes, "faults": faults, "reached": sorted(reached)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
