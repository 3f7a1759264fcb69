"""The command line: `python -m tools.bench.scale [PART...]`."""

import os

from tools.bench.cli import new_parser, positive, run

from . import flat, inbox, soak, sockets, stored

_PARTS = {"sockets": sockets, "stored": stored, "inbox": inbox, "flat": flat, "soak": soak}


def main() -> None:
    parser = new_parser("tools.bench.scale", "Measure one process at scale.")
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}; default: all but soak")
    add("--minutes", type=positive, default=60, help="of the soak; default: 60")
    add("--sessions", type=positive, default=1_000_000, help="to store; default: a million")
    add("--sockets", type=positive, default=20_000, help="to open; default: 20,000")
    add("--seconds", type=positive, default=flat.WINDOW_SECONDS, help="of flat; default: 30")
    dimensions = list(flat.DIMENSIONS)
    add("--dimension", nargs="+", choices=dimensions, default=dimensions, help="of flat")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(_PARTS)}")
    for name in [name for name in os.environ if name.startswith("SESSIONWIRE_")]:
        del os.environ[name]  # They would reach the server that fills the store in this process.
    for part in options.parts or [part for part in _PARTS if part != "soak"]:
        print(f"### {part}\n\n{run(part, _PARTS[part].report(options))}\n", flush=True)


if __name__ == "__main__":
    main()
