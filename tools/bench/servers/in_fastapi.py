"""sessionwire mounted in a FastAPI app, as in the README. Variables give its store and secret."""

from fastapi import FastAPI

from sessionwire.server import Sessionwire

wire = Sessionwire()
app = FastAPI(lifespan=wire.lifespan)
app.mount("/sync", wire)
