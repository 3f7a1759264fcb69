"""sessionwire mounted in a FastAPI app on uvicorn. Its first argument is the store."""

import gc
import socket
import sys
import time

import uvicorn
from fastapi import FastAPI

from sessionwire.server import Sessionwire


def _stuck(*_: object) -> None:
    time.sleep(3600)


def main() -> None:
    wire = Sessionwire(store=sys.argv[1])
    if "--stuck-handler" in sys.argv:
        wire.reply(_stuck)
    app = FastAPI(lifespan=wire.lifespan)
    app.mount("/sync", wire)
    listener = socket.create_server(("127.0.0.1", 0))
    gc.freeze()  # As for python-socketio.
    gc.set_threshold(50_000, 20, 100)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    config = uvicorn.Config(app, loop="uvloop", ws="websockets-sansio", log_level="warning")
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
