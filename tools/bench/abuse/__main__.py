"""The command line: `python -m tools.bench.abuse [CASE...]`."""

import asyncio
import sys
from argparse import Namespace
from contextlib import ExitStack

from tools.arguments import one_of
from tools.bench.cli import new_parser, run
from tools.bench.contenders import InFastAPI, Sessionwire
from tools.bench.process import running
from tools.bench.tables import Row, markdown

from .abuser import Abuser
from .bystander import Bystander
from .cases import CASES

_HEADER = "case", "worst wait ms", "memory growth MB"


async def _measure(name: str, options: Namespace) -> Row:
    case = CASES[name]
    contender = InFastAPI("stuck_handler") if case.has_handler else Sessionwire()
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
    parser = new_parser("tools.bench.abuse", "Measure what one client costs others.", seconds=4)
    about = f"of {', '.join(CASES)}; default: all"
    parser.add_argument("cases", nargs="*", type=one_of(CASES), metavar="CASE", help=about)
    options = parser.parse_args()
    rows = []
    for name in options.cases or CASES:
        rows.append(run(name, _measure(name, options)))
        print(*rows[-1], file=sys.stderr)
    print(markdown(_HEADER, rows))


if __name__ == "__main__":
    main()
