"""One workload against one fresh server, and the figures that come of it."""

from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import Self

from .contender import Contender
from .figures import percentile
from .load import connected
from .process import running
from .workloads import Workload

# As shares of the measured time. Node compiles during the warm-up, and sessionwire's logs grow long
# enough, at 10 ops a second in each, that no session puts off its checkpoint.
_WARM_UP, _PACED = 0.6, 0.3


@dataclass(frozen=True)
class Measurement:
    """Times are in seconds, and shares are of one core. Only the percentiles are paced."""

    cpu_per_op: float
    database_cpu_per_op: float
    ops_per_second: float
    p50: float
    p99: float
    server_share: float
    generator_share: float

    @property
    def total_cpu_per_op(self) -> float:
        return self.cpu_per_op + self.database_cpu_per_op

    @classmethod
    def median(cls, runs: list[Self]) -> Self:
        """Each figure's own median."""
        return cls(*map(median, zip(*map(astuple, runs), strict=True)))


Results = dict[tuple[str, str], list[Measurement]]
"""The rounds of each workload and server."""


async def measure(
    contender: Contender, workload: Workload, seconds: float, store_dir: Path
) -> Measurement:
    async with (
        running(contender, store_dir) as server,
        connected(contender, workload, server.port) as load,
    ):
        await load.saturate(seconds * _WARM_UP)
        clocks = (server.database_cpu_seconds, perf_counter, server.cpu_seconds, process_time)
        before = [clock() for clock in clocks]
        ops = len(await load.saturate(seconds))
        database_cpu, elapsed, server_cpu, generator_cpu = (
            clock() - start for clock, start in zip(clocks, before, strict=True)
        )
        latencies = await load.pace(seconds * _PACED)
    return Measurement(
        cpu_per_op=server_cpu / ops,
        database_cpu_per_op=database_cpu / ops,
        ops_per_second=ops / elapsed,
        p50=percentile(latencies, 50),
        p99=percentile(latencies, 99),
        server_share=server_cpu / elapsed,
        generator_share=generator_cpu / elapsed,
    )
