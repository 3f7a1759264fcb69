"""`python -m tools.fuzz [--seconds N] [--seed N] [TARGET ...]`"""

import asyncio
import itertools
import sys
import time
import traceback
from argparse import ArgumentParser
from collections import Counter

from tools.arguments import one_of

from .targets import TARGETS, run_case


async def fuzz(target: str, first_seed: int, seconds: float) -> bool:
    """Run cases for this long, but at least one, and say whether all of them passed."""
    tally = Counter(cases=0, findings=0)
    end = time.monotonic() + seconds
    for seed in itertools.count(first_seed):
        tally["cases"] += 1
        try:
            await run_case(target, seed, tally)
        except Exception as finding:
            tally["findings"] += 1
            print(f"{target} --seed {seed} --seconds 0: {finding!r:.600}", flush=True)
            if not seconds:
                traceback.print_exc()
        if time.monotonic() >= end:
            break
    figures = ", ".join(f"{count:,} {what}" for what, count in tally.items())
    print(f"{target}: {figures}", flush=True)
    return not tally["findings"]


def main() -> None:
    parser = ArgumentParser("python -m tools.fuzz", description="Fuzz the server, in process.")
    add = parser.add_argument
    add("targets", nargs="*", type=one_of(TARGETS), metavar="TARGET", help=", ".join(TARGETS))
    add("--seconds", type=float, default=180, help="for each target")
    add("--seed", type=int, default=0, help="of the first case; each next adds 1")
    args = parser.parse_args()
    passed = [asyncio.run(fuzz(each, args.seed, args.seconds)) for each in args.targets or TARGETS]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
