"""The command line: `python -m tools.bench.scale [PART...]`."""

import os

from tools.arguments import one_of, positive
from tools.bench.cli import new_parser, run

from . import flat, inbox, soak, sockets, stored

_PARTS = {"sockets": sockets, "stored": stored, "inbox": inbox, "flat": flat, "soak": soak}


def main() -> None:
    parser = new_parser("tools.bench.scale", "Measure one process at scale.")
    add = parser.add_argument
    about = f"of {', '.join(_PARTS)}; default: all but soak"
    add("parts", nargs="*", type=one_of(_PARTS), metavar="PART", help=about)
    add("--minutes", type=positive, default=60, help="of the soak; default: 60")
    dimensions = list(flat.DIMENSIONS)
    add("--dimension", nargs="+", choices=dimensions, default=dimensions, help="of flat")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("SESSIONWIRE_")]:
        del os.environ[name]  # They would reach the server that fills the store in this process.
    for part in options.parts or [part for part in _PARTS if part != "soak"]:
        print(f"### {part}\n\n{run(part, _PARTS[part].report(options))}\n", flush=True)


if __name__ == "__main__":
    main()
