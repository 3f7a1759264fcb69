import pytest

from harness.stores import WatchedStore


@pytest.fixture(params=["native", "asgi"])
def path(request):
    return request.param


@pytest.fixture
async def server(serve, path):
    """Here every test of the wire runs on both transports."""
    return await serve(path=path)


@pytest.fixture
def store(tmp_path):
    return WatchedStore(tmp_path / "watched.db")
