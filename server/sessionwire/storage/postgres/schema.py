"""The tables, and the function that commits a batch. They live in the connection's first schema."""

from sessionwire.settings import ConfigurationError

from .connection import Connection

SETUP_LOCK = int.from_bytes(b"swirinit")

_TABLES = """
CREATE TABLE sessionwire_format (version integer NOT NULL);
INSERT INTO sessionwire_format VALUES (0);
CREATE TABLE sessionwire_sessions (
    id text COLLATE "C" PRIMARY KEY,
    life bigint NOT NULL,
    rev bigint NOT NULL DEFAULT 0,
    seq bigint NOT NULL DEFAULT 0,
    at bigint NOT NULL DEFAULT 0,
    active bigint NOT NULL DEFAULT 0,
    wake bigint,
    summary bytea
);
CREATE INDEX ON sessionwire_sessions (wake);
CREATE INDEX ON sessionwire_sessions (active, id);
CREATE TABLE sessionwire_log (
    session text COLLATE "C" NOT NULL,
    rev bigint NOT NULL,
    seq bigint NOT NULL,
    at bigint NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (session, rev)
);
-- Entries are short-lived, and compressing one costs more than writing it.
ALTER TABLE sessionwire_log ALTER body SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
CREATE TABLE sessionwire_checkpoints (
    session text COLLATE "C" PRIMARY KEY,
    rev bigint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE sessionwire_checkpoints ALTER body SET STORAGE EXTERNAL;
-- What users name is UTF-8 in a bytea, since text can't hold U+0000.
CREATE TABLE sessionwire_archive (
    session text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    key bytea NOT NULL,
    rank bigint NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (session, kind, key)
);
CREATE INDEX ON sessionwire_archive (session, kind, rank);
CREATE TABLE sessionwire_revocations (
    sub bytea PRIMARY KEY,
    at bigint NOT NULL,
    noted timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE sessionwire_notes (name text PRIMARY KEY, value bytea NOT NULL);

CREATE TYPE sessionwire_write AS (
    id text COLLATE "C", rev bigint, life bigint, changes boolean, erase boolean,
    entry bytea, seq bigint, at bigint, summary bytea, active bigint, wake bigint,
    checkpoint bytea, trim_rev bigint, trim_seq bigint, trim_at bigint, wipe boolean
);
CREATE TYPE sessionwire_filing AS (
    session text COLLATE "C", kind text COLLATE "C", key bytea, rank bigint, body bytea
);
"""

# `sessionwire_sessions.grp` is the group in the main partition, and empty until the session is
# indexed. `sessionwire_shelves` holds the other partitions, and `shelf` names one.
_INDEX = """
ALTER TABLE sessionwire_sessions ADD grp bytea NOT NULL DEFAULT '';
CREATE INDEX ON sessionwire_sessions (grp, active, id);
CREATE TABLE sessionwire_shelves (
    id text COLLATE "C" NOT NULL,
    shelf bytea NOT NULL,
    grp bytea NOT NULL,
    active bigint NOT NULL,
    PRIMARY KEY (id, shelf)
);
CREATE INDEX ON sessionwire_shelves (shelf, grp, active, id);
ALTER TYPE sessionwire_write
    ADD ATTRIBUTE grp bytea, ADD ATTRIBUTE shelves bytea[], ADD ATTRIBUTE groups bytea[];
"""

MIGRATIONS = [_TABLES, "", "", _INDEX]
"""`MIGRATIONS[n]` leads from version n to n + 1. A migration never changes once released.

`_COMMIT` is installed after them, so changing it takes a new version too, as 2 and 3 did.
"""
FORMAT_VERSION = len(MIGRATIONS)

# A commit is one round trip, so a node that freezes holds no lock. It waits for no lock either: a
# locked row counts as a conflict, and only that session then waits, in `PostgresStore.lock`.
_COMMIT = """
CREATE OR REPLACE FUNCTION sessionwire_commit(
    asked sessionwire_write[], filings sessionwire_filing[], channel text, node text
) RETURNS text[] LANGUAGE plpgsql
-- Its plans are kept, and one made while the tables were empty must still go by the indexes.
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$
DECLARE
    writes sessionwire_write[];
    whole sessionwire_write[];
    shelved sessionwire_write[];
    erased text[];
    conflicts text[];
BEGIN
    INSERT INTO sessionwire_sessions (id, life)
    SELECT id, life FROM unnest(asked) WHERE changes AND rev <= 0 ORDER BY id
    ON CONFLICT DO NOTHING;

    writes := ARRAY(
        SELECT w FROM unnest(asked) w JOIN sessionwire_sessions s ON s.id = w.id
        WHERE w.changes AND s.rev = w.rev AND s.life = w.life FOR UPDATE OF s SKIP LOCKED
    ) || ARRAY(
        SELECT w FROM unnest(asked) w JOIN sessionwire_sessions s ON s.id = w.id
        WHERE w.rev < 0 FOR UPDATE OF s
    );
    conflicts := ARRAY(
        (SELECT id FROM unnest(asked) WHERE changes EXCEPT SELECT id FROM unnest(writes))
        UNION ALL
        SELECT w.id FROM unnest(asked) w LEFT JOIN sessionwire_sessions s ON s.id = w.id
        WHERE NOT w.changes AND (coalesce(s.rev, 0) <> w.rev OR s.life <> w.life)
    );
    IF cardinality(writes) = 0 THEN
        RETURN conflicts;
    END IF;

    INSERT INTO sessionwire_log
    SELECT id, rev + 1, seq, at, entry FROM unnest(writes) WHERE entry IS NOT NULL;
    UPDATE sessionwire_sessions s SET rev = s.rev + 1, seq = w.seq, at = w.at,
        summary = coalesce(nullif(w.summary, ''), s.summary), grp = coalesce(w.grp, s.grp),
        active = greatest(s.active, w.active), wake = coalesce(w.wake, s.wake)
    FROM unnest(writes) w WHERE s.id = w.id AND w.entry IS NOT NULL;
    UPDATE sessionwire_sessions s SET wake = w.wake
    FROM unnest(writes) w WHERE s.id = w.id AND w.entry IS NULL AND w.wake IS NOT NULL;

    UPDATE sessionwire_shelves e SET active = w.active
    FROM unnest(writes) w WHERE e.id = w.id AND w.entry IS NOT NULL AND e.active < w.active;
    shelved := ARRAY(SELECT w FROM unnest(writes) w WHERE w.grp IS NOT NULL OR w.erase);
    IF cardinality(shelved) > 0 THEN
        DELETE FROM sessionwire_shelves WHERE id = ANY(ARRAY(SELECT id FROM unnest(shelved)));
        INSERT INTO sessionwire_shelves SELECT s.id, e.shelf, e.grp, s.active
        FROM unnest(shelved) w JOIN sessionwire_sessions s ON s.id = w.id,
            unnest(w.shelves, w.groups) e (shelf, grp);
    END IF;

    erased := ARRAY(SELECT id FROM unnest(writes) WHERE erase);
    IF cardinality(erased) > 0 THEN
        DELETE FROM sessionwire_log WHERE session = ANY(erased);
        DELETE FROM sessionwire_archive WHERE session = ANY(erased);
        DELETE FROM sessionwire_checkpoints WHERE session = ANY(erased);
        DELETE FROM sessionwire_sessions s USING unnest(writes) w
        WHERE s.id = w.id AND w.erase AND w.checkpoint IS NULL;
        UPDATE sessionwire_sessions
        SET rev = rev + 1, life = 0, seq = 0, at = 0, active = 0, summary = NULL, grp = ''
        WHERE id = ANY(erased);
    END IF;

    whole := ARRAY(SELECT w FROM unnest(writes) w WHERE w.checkpoint IS NOT NULL);
    IF cardinality(whole) > 0 THEN
        INSERT INTO sessionwire_checkpoints
        SELECT s.id, s.rev, w.checkpoint
        FROM unnest(whole) w JOIN sessionwire_sessions s ON s.id = w.id
        ON CONFLICT (session) DO UPDATE SET rev = excluded.rev, body = excluded.body;
        DELETE FROM sessionwire_log l USING (
            SELECT id, coalesce((
                SELECT rev FROM sessionwire_log WHERE session = w.id
                AND rev > w.trim_rev AND seq > w.trim_seq AND at > w.trim_at ORDER BY rev LIMIT 1
            ), w.rev + 2) AS first_kept
            FROM unnest(whole) w WHERE w.trim_rev IS NOT NULL OFFSET 0
        ) t WHERE l.session = t.id AND l.rev < t.first_kept;
        DELETE FROM sessionwire_archive a USING unnest(whole) w
        WHERE a.session = w.id AND w.wipe AND a.kind <> 'op';
        DELETE FROM sessionwire_archive a USING unnest(filings) f
        WHERE f.body IS NULL AND f.session <> ALL(conflicts)
        AND (a.session, a.kind, a.key) = (f.session, f.kind, f.key);
        INSERT INTO sessionwire_archive
        SELECT * FROM unnest(filings) WHERE body IS NOT NULL AND session <> ALL(conflicts)
        ON CONFLICT (session, kind, key) DO UPDATE SET rank = excluded.rank, body = excluded.body;
    END IF;

    -- A notification holds 8,000 bytes.
    PERFORM pg_notify(channel, concat_ws(' ', node, kind, string_agg(id, ' ')))
    FROM (
        SELECT id, CASE WHEN erase THEN 'erased' ELSE 'changed' END AS kind,
            sum(length(id) + 1) OVER (ROWS UNBOUNDED PRECEDING) / 7500 AS part
        FROM unnest(writes) WHERE erase OR entry IS NOT NULL
    ) hints GROUP BY kind, part;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN conflicts;
END $$;
"""


async def stored_version(db: Connection) -> int:
    # Not to_regclass, whose cache can miss the tables that another node has just created.
    exists = await db.fetchval(
        "SELECT count(*) FROM pg_tables"
        " WHERE schemaname = current_schema() AND tablename = 'sessionwire_format'"
    )
    version: int = exists and await db.fetchval("SELECT version FROM sessionwire_format")
    if version > FORMAT_VERSION:
        raise ConfigurationError(
            f"The store has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade sessionwire."
        )
    return version


async def prepare(db: Connection) -> None:
    """Create or migrate the tables. Nodes that start together take turns."""
    if await stored_version(db) == FORMAT_VERSION:
        return
    async with db.transaction(isolation="read_committed"):
        await db.execute("SELECT pg_advisory_xact_lock($1)", SETUP_LOCK)
        if migrations := MIGRATIONS[await stored_version(db) :]:
            await db.execute("".join(migrations) + _COMMIT)
        # It alone has no primary key, and a table that is published can't be updated without one.
        await db.execute("ALTER TABLE sessionwire_format REPLICA IDENTITY FULL")
        await db.execute("UPDATE sessionwire_format SET version = $1", FORMAT_VERSION)
