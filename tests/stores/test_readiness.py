"""`/readyz` says whether writes work, also on a node that has had none to try."""

import resource
import sqlite3
from contextlib import closing

from harness import Server
from harness.frames import op
from harness.process import ServerProcess
from harness.server import SECRET
from sessionwire.storage import readiness


async def status(api):
    return (await api.get("/readyz")).status_code


async def test_a_full_disk_shows_on_an_idle_node_and_after_a_large_write(tmp_path, http):
    async with ServerProcess(tmp_path / "s.db", secret=SECRET) as process:
        api, pid, server = http(process.url), process.process.pid, Server(None)
        server.port = process.port
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (20_000, limits[1]))
        assert await status(api) == 503

        resource.prlimit(pid, resource.RLIMIT_FSIZE, (200_000, limits[1]))
        peer = await server.peer()
        await peer.send(op("large", content="x" * 240_000))
        assert (await peer.closed())[0] == 1013
        assert await status(api) == 503

        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
        assert await status(api) == 200
        await server.close()


async def test_a_flood_of_probes_makes_one_write_a_second(server, http, monkeypatch):
    api, commits = http(server.url), []
    with closing(sqlite3.connect(server.store)) as db:
        for second in range(4):
            monkeypatch.setattr(readiness, "monotonic", lambda second=second: second)
            versions = set(db.execute("PRAGMA data_version"))
            for _ in range(8):
                assert await status(api) == 200
                versions.update(db.execute("PRAGMA data_version"))
            commits.append(len(versions) - 1)
    assert commits == [3, 1, 1, 1]


async def test_a_missing_privilege_shows_and_a_probe_leaves_nothing(serve, postgres_url, db, http):
    role = await db.fetchval("SELECT current_schema()")
    await db.execute(f"CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA {role} TO {role}")
    api = http((await serve(postgres_url.replace("postgres@", f"{role}@"))).url)
    assert await status(api) == 200
    await db.execute(f"REVOKE INSERT ON sessionwire_log FROM {role}")
    assert await status(api) == 503
    await db.execute(f"GRANT INSERT ON sessionwire_log TO {role}")
    assert await status(api) == 200
    assert not await db.fetch("TABLE sessionwire_sessions")
