import asyncpg
import pytest

from tools.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    """One for all tests of a process. A test that stops it starts it again."""
    with Postgres(fsync="off", autovacuum="off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_store()


@pytest.fixture
async def db(postgres_url):
    connection = await asyncpg.connect(postgres_url)
    yield connection
    connection.terminate()


@pytest.fixture(params=["sqlite", "postgres"])
def any_store(request, tmp_path):
    """The location of an empty store, once of each kind."""
    is_file = request.param == "sqlite"
    return tmp_path / "store.db" if is_file else request.getfixturevalue("postgres_url")
