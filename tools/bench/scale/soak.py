"""Memory, the log and the file, while conversations go on for a long time."""

import sys
from argparse import Namespace
from functools import partial

from tools.bench.contenders import Sessionwire
from tools.bench.load import connected
from tools.bench.process import running, store_bytes
from tools.bench.tables import markdown, p50_p99
from tools.bench.workloads import Workload, streamed_reply

# A log is full after 10,000 events, which takes each of these sessions a little over 8 minutes.
_WORKLOAD = Workload(partial(streamed_reply, ops_per_reply=50), sessions=50, clients=2, rate=1000)
_HEADER = "minute", "ops", "memory MB", "log rows", "archived messages", "file MB"


async def report(options: Namespace) -> str:
    workload, samples, seconds = _WORKLOAD, 12, options.minutes * 60
    if options.quick:
        workload, samples, seconds = workload.tiny(), 2, 0.1
    contender, rows, ops = Sessionwire(), [], 0
    async with (
        running(contender, options.store_dir) as server,
        connected(contender, workload, server.port) as load,
    ):
        for sample in range(1, samples + 1):
            latencies = await load.pace(seconds / samples)
            ops += len(latencies)
            row = (
                f"{sample * seconds / samples / 60:.1f}",
                f"{ops:,}",
                f"{server.memory() / 1e6:.1f}",
                f"{server.count_rows('log'):,}",
                f"{server.count_rows('archive'):,}",
                f"{store_bytes(server.store) / 1e6:,.1f}",
                *p50_p99(latencies),
            )
            rows.append(row)
            print(f"[{sample}/{samples}]", *row, file=sys.stderr)
    return markdown((*_HEADER, "p50 ms", "p99 ms"), rows, names=0)
