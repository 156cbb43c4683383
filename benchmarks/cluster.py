"""How fast a Dask cluster of two local workers checks many small certificates, and one large proof."""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, LocalCluster
from peers import fastest
from tables import duration, row, table

import outward
from outward.certificate.document import parse_certificate
from outward.kernel.proof.tree import Tree
from outward.tools.checking import check_each

WORKERS = 2
SMALL_LEAVES = 10_000


def trees(path: Path) -> list[Tree]:
    certificate = parse_certificate(path.read_text())
    return list(map(Tree, certificate.claim.obligations, certificate.proofs))


def measure(small: Path, count: int, large: Path, leaves: int) -> None:
    """The scheduler runs in this process, so its time counts as the client's."""
    os.environ |= dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), "1000000000")
    layout = {"n_workers": WORKERS, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    table("measure", "value")
    with LocalCluster(**layout) as cluster, Client(cluster) as client:
        executor = client.get_executor(pure=False)
        list(check_each([small] * 2 * WORKERS, executor, WORKERS))  # the workers load the checker
        start, own = time.perf_counter(), time.process_time()
        reports = list(check_each([small] * count, executor, WORKERS))
        row(f"{count} certificates of {SMALL_LEAVES:,} leaves", duration(time.perf_counter() - start))
        row("a worker's time for each", duration(sum(report.seconds for report in reports) / count))
        row("the client's and scheduler's time for each", duration((time.process_time() - own) / count))
        report = outward.check(large, jobs=WORKERS, executor=executor)
        assert all(reports) and report
    row(f"one proof of {leaves:,} leaves and {large.stat().st_size / 1e6:.1f} MB", duration(report.seconds))
    row("the same in one process, with no cluster", duration(outward.check(large).seconds))
    row("reading it, which each worker repeats", duration(fastest(lambda: trees(large))))


if __name__ == "__main__":
    from workloads import write_halving_certificate  # it imports torch, which the workers must not

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--certificates", type=int, default=200, metavar="N", help="small ones (default: 200)")
    parser.add_argument("--leaves", type=int, default=2_000_000, metavar="N", help="of the large one (default: 2e6)")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        small = write_halving_certificate(Path(folder, "small.json"), SMALL_LEAVES)
        large = write_halving_certificate(Path(folder, "large.json"), options.leaves)
        measure(small, options.certificates, large, options.leaves)
