"""A live auction. Open http://localhost:8000 in two tabs, and bid.

uvicorn examples.auction:app
"""

from dataclasses import dataclass
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse

from sessionwire.protocol import SessionwireError
from sessionwire.server import Sessionwire

# Localhost only. To deploy, use auth= or secret=, and take the bidder from an Identity parameter.
wire = Sessionwire(store="auction.db", open=True)
app = FastAPI(lifespan=wire.lifespan)
app.mount("/sync", wire)


@dataclass
class Auction:
    price: int = 0
    leader: str = ""


auction = wire.feature("auction", Auction)


@auction.op
def bid(state: Auction, bidder: str, amount: int) -> None:
    # Ops run one at a time, so of two equal bids only the first passes.
    if amount <= state.price:
        raise SessionwireError("conflict", f"Too late: {state.leader} bid €{state.price}.")
    state.price, state.leader = amount, bidder


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_suffix(".html"))
