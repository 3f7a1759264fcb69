"""`python -m tools.chaos`: run the faults on each store, and print the checker's verdict."""

import gc
import logging
import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import uvloop

from tools.arguments import positive
from tools.postgres import Postgres

from .checker import check
from .faults import WEIGHTS
from .plan import Plan
from .planted import PLANTS
from .run import run

MAX_SHOWN = 20


def options() -> Namespace:
    parser = ArgumentParser("python -m tools.chaos", description="See docs/faults.md.")
    add = parser.add_argument
    add("--store", choices=WEIGHTS, help="only this one")
    add("--faults", type=positive, default=500, help="on each store (%(default)s)")
    add("--ops", type=positive, default=200_000, help="on each store, at least (%(default)s)")
    add("--seed", type=int, default=Plan.seed, help="(%(default)s)")
    add("--teams", type=positive, default=Plan.teams, help="of three clients (%(default)s)")
    add("--plant", choices=PLANTS, default="", help="put this bug into the nodes")
    return parser.parse_args()


def passes(store: str, plan: Plan) -> bool:
    folder, began = Path(tempfile.mkdtemp(prefix=f"chaos-{store}-")), time.monotonic()
    print(f"{store}, seed {plan.seed}: histories and logs are in {folder}", flush=True)
    with Postgres() if store == "postgres" else nullcontext() as postgres:
        faults = uvloop.run(run(plan, folder, postgres))
    seconds = round(time.monotonic() - began)
    verdict = check(folder)
    violations = verdict.violations
    figures = {"seconds": seconds, "faults": faults.total()}
    figures |= {f"  {kind}": n for kind, n in sorted(faults.items())}
    figures |= {**verdict.counts, "violations": len(violations)}
    figures |= {f"  {rule}": n for rule, n in Counter(v.rule for v in violations).items()}
    for name, figure in figures.items():
        print(f"  {name:24}{figure:>12,}")
    for violation in violations[:MAX_SHOWN]:
        print(f"{violation.rule} in {violation.session}: {violation.detail}")
    if not violations:
        shutil.rmtree(folder)
    return not violations


def main() -> None:
    given = options()
    gc.set_threshold(50_000, 20, 20)  # Histories are many small objects without cycles.
    logging.getLogger("sessionwire.client").setLevel(logging.ERROR)  # It warns at each reconnect.
    plan = Plan(given.faults, given.ops, given.seed, teams=given.teams, plant=given.plant)
    stores = [given.store] if given.store else list(WEIGHTS)
    results = [passes(store, plan) for store in stores]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
