"""The command line: `python -m tools.bench.scale [PART...]`."""

import os
from argparse import ArgumentParser

from tools.bench.cli import add_quick, add_store_dir, positive, run

from . import flat, soak, sockets, stored

_PARTS = {
    "sockets": sockets.report,
    "stored": stored.report,
    "flat": flat.report,
    "soak": soak.report,
}


def main() -> None:
    parser = ArgumentParser(
        "python -m tools.bench.scale", description="Measure one process at scale."
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}; default: all but soak")
    add("--minutes", type=positive, default=60, help="of the soak; default: 60")
    add("--sessions", type=positive, default=1_000_000, help="to store; default: a million")
    add_store_dir(parser)
    add_quick(parser)
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(_PARTS)}")
    for name in [name for name in os.environ if name.startswith("SESSIONWIRE_")]:
        del os.environ[name]  # They would reach the server that fills the store in this process.
    for part in options.parts or [part for part in _PARTS if part != "soak"]:
        print(f"### {part}\n\n{run(part, _PARTS[part](options))}\n", flush=True)


if __name__ == "__main__":
    main()
