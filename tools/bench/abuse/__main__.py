"""The command line: `python -m tools.bench.abuse [CASE...]`."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from tools.bench.cli import add_quick, add_seconds, add_store_dir, run
from tools.bench.contenders.sessionwire import Sessionwire, WithHandler
from tools.bench.process import running
from tools.bench.tables import Row, markdown

from . import cases, session_cases
from .abuser import Abuser
from .bystander import Bystander

CASES = cases.CASES | session_cases.CASES
_HEADER = "case", "worst wait ms", "memory growth MB"


async def _measure(name: str, options: Namespace) -> Row:
    case = CASES[name]
    contender = WithHandler() if case.has_handler else Sessionwire()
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
    return name, f"{bystander.worst_wait * 1e3:,.0f}", f"{bystander.growth / 1e6:.0f}"


def main() -> None:
    parser = ArgumentParser(
        "python -m tools.bench.abuse", description="Measure what one client can do to the others."
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    add_seconds(parser, 4)
    add_store_dir(parser)
    add_quick(parser)
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    rows = []
    for name in options.cases or CASES:
        rows.append(run(name, _measure(name, options)))
        print(*rows[-1], file=sys.stderr)
    print(markdown(_HEADER, rows))


if __name__ == "__main__":
    main()
