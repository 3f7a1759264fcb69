"""The server's memory, while conversations go on for a long time."""

import sys
from argparse import Namespace
from functools import partial

from tools.bench.contenders import Sessionwire
from tools.bench.load import connected
from tools.bench.process import running
from tools.bench.tables import markdown
from tools.bench.workloads import Workload, streamed_reply

# A log is full after 10,000 events, which takes each of these sessions a little over 8 minutes.
_WORKLOAD = Workload(partial(streamed_reply, ops_per_reply=50), sessions=50, clients=2, rate=1000)
_HEADER = "minute", "ops", "memory MB"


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
            ops += len(await load.pace(seconds / samples))
            minute = sample * seconds / samples / 60
            rows.append((f"{minute:.1f}", f"{ops:,}", f"{server.memory() / 1e6:.1f}"))
            print(f"[{sample}/{samples}]", *rows[-1], file=sys.stderr)
    return markdown(_HEADER, rows, names=0)
