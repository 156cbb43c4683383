"""The rates of a Dask cluster of two local workers. Run `networks.py acasxu` and `provers.py` first."""

import os
import time
from pathlib import Path

from commands import ROOT, row, table
from distributed import Client, LocalCluster
from peers import duration, fastest

import outward
from outward.certificate.document import parse_certificate
from outward.kernel.proof.tree import Tree
from outward.tools.checking import check_each

LARGE, FOLDER = ROOT / "build" / "provers" / "large.json", ROOT / "build" / "networks" / "acasxu"


def trees(path: Path) -> list[Tree]:
    certificate = parse_certificate(path.read_text())
    return list(map(Tree, certificate.claim.obligations, certificate.proofs))


if __name__ == "__main__":
    os.environ |= dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), "1000000000")
    table("measure", "value")
    paths = sorted(FOLDER.glob("*.json.gz"))
    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**layout) as cluster, Client(cluster) as client:
        executor, start, own = client.get_executor(pure=False), time.perf_counter(), time.process_time()
        reports = list(check_each(paths, executor, 2))
        row(f"{len(paths)} certificates", duration(time.perf_counter() - start))
        row("a worker's time for each", duration(sum(report.seconds for report in reports) / len(paths)))
        row("the client's and scheduler's time for each", duration((time.process_time() - own) / len(paths)))
        assert all(report.verdict in ("holds", "violated") for report in reports)
        report = outward.check(LARGE, jobs=2, executor=executor)
        assert report
    leaves, megabytes = sum(tree.leaves for tree in trees(LARGE)), LARGE.stat().st_size / 1e6
    row(f"one proof of {leaves:,} leaves and {megabytes:.1f} MB", duration(report.seconds))
    row("reading it, which each worker repeats", duration(fastest(lambda: trees(LARGE))))
