"""One workload against one fresh server, and the resulting figures."""

from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from typing import Self

from .contenders import Contender
from .load import connected
from .process import running
from .tables import percentile
from .workloads import Workload

# As shares of the measured time. Node compiles during the warm-up, and sessionwire's logs grow long
# enough, at 10 ops a second in each, that no session postpones its checkpoint.
_WARM_UP, _PACED = 0.6, 0.3


@dataclass(frozen=True)
class Measurement:
    """Times are in seconds, and shares are of one core. The percentiles are at a fixed rate."""

    cpu_per_op: float
    database_cpu_per_op: float
    ops_per_second: float
    p50: float
    p99: float
    server_share: float
    generator_share: float
    cut_off: float = 0
    """Ops that the server never got to. With any, the percentiles are lower bounds."""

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
        database_start = server.database_cpu_seconds()
        with server.timed() as usage:
            ops = len(await load.saturate(seconds))
            database_cpu = server.database_cpu_seconds() - database_start
        latencies = await load.pace(seconds * _PACED)
    return Measurement(
        cpu_per_op=usage.server_cpu / ops,
        database_cpu_per_op=database_cpu / ops,
        ops_per_second=ops / usage.elapsed,
        p50=percentile(latencies, 50),
        p99=percentile(latencies, 99),
        server_share=usage.server_cpu / usage.elapsed,
        generator_share=usage.generator_cpu / usage.elapsed,
    )
