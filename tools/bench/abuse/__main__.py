"""The command line: `python -m tools.bench.abuse [CASE...]`."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

import uvloop

from tools.bench.contenders.sessionwire import InFastAPI, Sessionwire, WithHandler
from tools.bench.figures import Row, markdown
from tools.bench.options import add_quick, add_seconds, add_store_dir
from tools.bench.process import allow_many_sockets, running
from tools.bench.websocket import BenchError

from . import cases, session_cases
from .abuser import Abuser
from .bystander import Bystander

CASES = cases.CASES | session_cases.CASES
_SERVERS = {"serve": Sessionwire, "mounted": InFastAPI}
_HEADER = "case", "server", "worst wait ms", "in server CPU ms", "memory growth MB"


async def _measure(name: str, kind: str, options: Namespace) -> Row:
    case = CASES[name]
    contender = (WithHandler if case.has_handler else _SERVERS[kind])(analysis=False)
    async with running(contender, options.store_dir) as server:
        with ExitStack() as sockets:
            abuser = Abuser(contender, server.port, sockets)
            if case.prepare:
                await case.prepare(abuser)
            async with Bystander(contender, server).watching() as bystander:
                abuse = asyncio.create_task(case.run(abuser))
                await asyncio.sleep(0.1 if options.quick else options.seconds)
                if not abuse.cancel():
                    abuse.result()
    waits = (f"{seconds * 1e3:,.0f}" for seconds in (bystander.worst_wait, bystander.worst_cpu))
    return name, kind, *waits, f"{bystander.growth / 1e6:.0f}"


def main() -> None:
    parser = ArgumentParser(
        "python -m tools.bench.abuse", description="Measure what one client can do to the others."
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    add("--server", nargs="+", choices=_SERVERS, default=list(_SERVERS), help="default: both")
    add_seconds(parser, 4)
    add_store_dir(parser)
    add_quick(parser)
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    allow_many_sockets()
    rows = []
    for name in options.cases or CASES:
        for kind in ["mounted"] if CASES[name].has_handler else options.server:
            try:
                rows.append(uvloop.run(_measure(name, kind, options)))
            except BenchError as error:
                sys.exit(f"{name} failed on {kind}: {error}")
            print(*rows[-1], file=sys.stderr)
    print(markdown(_HEADER, rows, names=2))


if __name__ == "__main__":
    main()
