"""A store's URL works as other programs write it, or the error names what is wrong with it."""

import shutil
import socket
import subprocess
from urllib.parse import quote

import pytest

from harness.stranger import dead_url
from sessionwire.server import ConfigurationError
from sessionwire.storage.locations import store_at
from sessionwire.storage.postgres import connection
from tools.postgres import Postgres

PASSWORD = "hunter2#?+:@x"


@pytest.fixture(scope="module")
def secured():
    """It takes a password, and only over TLS. Its certificate names 127.0.0.1 alone."""
    with Postgres(fsync="off") as server:
        data = server.folder / "data"
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db"
        )
        files = "-addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"
        subprocess.run(f"{request} {files}".split(), cwd=data, check=True, capture_output=True)
        shutil.chown(data / "server.key", data.stat().st_uid)
        server.sql(f"CREATE ROLE app LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
        server.sql("ALTER SYSTEM SET ssl = on")
        (data / "pg_hba.conf").write_text("hostssl all app all md5\nhost all postgres all trust\n")
        server.stop()
        server.start()
        yield server


async def use(url, listen_url=None):
    store = store_at(url, listen_url)
    await store.open()
    try:
        await store.revoke("ada", 1, "node")
    finally:
        await store.close()


async def assert_refused(url, naming):
    with pytest.raises(ConfigurationError, match=naming) as caught:
        await use(url)
    assert "hunter2" not in str(caught.value)


async def test_urls_as_they_are_written(secured, monkeypatch):
    at, certificate = f"127.0.0.1:{secured.port}", secured.folder / "data/server.crt"
    user = f"app:{quote(PASSWORD, safe='')}"
    url = f"postgresql://{user}@{at}/postgres"
    for each in [
        f"postgres://app:{PASSWORD}@{at}/postgres?sslmode=require&supa=base-pooler.x",
        f"postgresql+asyncpg://{user}@{at}/postgres?ssl=require&prepared_statement_cache_size=0",
        f"postgresql+psycopg://{user}@/postgres?host={at}&connect_timeout=10&gssencmode=disable",
        f"postgresql://?host=127.0.0.1&port={secured.port}&user=app&password={PASSWORD}&dbname=postgres",
        f"{url}?ssl=true&keepalives=1&keepalives_idle=30&connection_limit=1&pool_timeout=0",
        f"{url}?sslmode=require&channel_binding=require&sslrootcert={certificate}",
    ]:
        await use(each)
    await use(f"{url}?pgbouncer=true", url)

    for schema, query in [("Mine", "schema=Mine"), ("b", "options=-c+search_path%3Db")]:
        secured.sql(f'CREATE SCHEMA "{schema}"')
        await use(f"{url}?{query}")
        assert secured.sql(f'SELECT count(*) FROM "{schema}".sessionwire_revocations') == "1"

    for query, naming in [
        ("sslmode=require&channel_binding=require", "channel_binding.*self-signed"),
        ("sslrootcert=system", "sslmode.*self-signed"),
        ("ssl=false", "no encryption|SSL off"),
        ("colour=blue", "colour"),
    ]:
        await assert_refused(f"{url}?{query}", naming)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    await use(f"{url}?sslmode=require&channel_binding=require")
    await use(f"{url}?sslmode=verify-full&sslrootcert=system")
    await assert_refused(f"{url}?channel_binding=require&host=localhost", "mismatch")


async def test_a_url_that_asks_for_tls_never_goes_without(postgres_url):
    for query in [
        "ssl=true",
        "ssl=require",
        "requiressl=1",
        "sslmode=no-verify",
        "sslmode=require&ssl=false",
        "sslmode=require&sslmode=prefer",
        "channel_binding=require",
    ]:
        await assert_refused(f"{postgres_url}&{query}", "demands TLS")


async def test_what_can_not_work_is_named_without_the_password():
    with dead_url() as dead:
        url = dead.replace("http://", "postgres://me:hunter2@")
        for query in [
            "ssl=hunter2",
            "sslMode=require",
            "sslmode=",
            "sslmode=verify-full",
            "sslrootcert=/missing&ssl=true",
            "sslaccept=strict",
            "sslnegotiation=hunter2",
            "gssencmode=require",
            "require_auth=scram-sha-256",
            "channel_binding=require&sslmode=disable",
            "target_session_attrs=writer",
            "connect_timeout=soon",
            "pgbouncer=true",
            "port=1,2",
            "host=127.0.0.1:hunter2",
        ]:
            await assert_refused(f"{url}/db?{query}", query.partition("=")[0])
        await assert_refused(f"{url}/db?password=a&hunter2", "Percent-encode")
        await assert_refused(url.replace("hunter2", "1/hunter2"), "Percent-encode")
        for rest in ["&password=hunter2", "?keepalives=1?sslmode=require", "?supa=x;ssl=true"]:
            await assert_refused(f"{url}/db{rest}", "out of place")


async def test_a_mistyped_url_is_not_taken_for_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for location in [
        "host=127.0.0.1 password=hunter2://",
        "Host=127.0.0.1;Username=me;Password=hunter2",
        "postgresql//me:hunter2@127.0.0.1/db",
        "me:hunter2/x@127.0.0.1/db",
        "me:hunter2://x@127.0.0.1/db",
    ]:
        await assert_refused(location, "start with postgresql://")
    await use("me@home/12:00.db")


async def test_hosts_that_are_silent_or_down_are_passed_over(postgres, postgres_url, monkeypatch):
    real = f"127.0.0.1:{postgres.port}"
    with socket.create_server(("127.0.0.1", 0)) as listener, dead_url() as dead:
        silent, down = f"127.0.0.1:{listener.getsockname()[1]}", dead.removeprefix("http://")
        await assert_refused(f"postgres://{silent},{down}?connect_timeout=1", "in time; .*failed")
        await use(postgres_url.replace(real, f"{silent},{down},{real}"))
        monkeypatch.setattr(connection, "NEXT_HOST_SECONDS", 0)
        await use(f"{postgres_url.replace(real, '')}&host={silent}&host={real}")


async def test_an_old_server_is_refused(postgres_url, monkeypatch):
    monkeypatch.setattr(connection, "MIN_VERSION", 99)
    await assert_refused(postgres_url, "99 or later")


async def test_sqlite_urls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await use("sqlite:///./near.db")
    await use(f"sqlite+aiosqlite:///{tmp_path}/far%20off.db?check_same_thread=false")
    await use("./~odd.db")
    assert {path.name for path in tmp_path.glob("*.db")} == {"near.db", "far off.db", "~odd.db"}
    for url in ("sqlite://", "sqlite:///:memory:", "sqlite://two.db", ":memory:"):
        await assert_refused(url, "name a file")
    await assert_refused("sqlite:///near.db?mode=ro", "mode")
