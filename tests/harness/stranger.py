import asyncio
import socket
from contextlib import asynccontextmanager, contextmanager


def reserve_port():
    """A bound socket. Until it is closed, only a server that asks for its port can have it."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    return reserved


@contextmanager
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@asynccontextmanager
async def stranger(answer):
    """A server that gives every request these bytes, or with None no answer at all.

    Yields its URL and the list of the requests' heads.
    """
    requests, writers = [], []

    async def handle(reader, writer):
        writers.append(writer)
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        if answer is not None:
            writer.write(answer)
            writer.write_eof()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as listener:
        try:
            yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", requests
        finally:
            for writer in writers:
                writer.close()
