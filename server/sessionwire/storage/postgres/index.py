"""The statements that list sessions, and that build their index."""

from collections.abc import Mapping

from sessionwire.records import MAIN_PARTITION, IndexKeys, Selection, SummaryRow

from ..interface import MAX_ROWS_TO_SORT
from .connection import Connection
from .replication import NO_WAIT

LISTED = "SELECT id, seq, at, active, summary FROM sessionwire_sessions"
CLEAR = "TRUNCATE sessionwire_shelves; UPDATE sessionwire_sessions SET grp = '' WHERE grp > ''"

# In a listing, $1 and $2 bound the ids, $3 and $4 are the cursor, $5 the limit and $6 the groups.
_WITHIN = "id >= $1 AND id < $2"
_BEFORE = "active > 0 AND (active, id) < ($3, $4)"
_NEWEST = "ORDER BY active DESC, id DESC LIMIT"
# For a prefix with few ids, `OFFSET 0` makes the planner use the primary key. For one with many,
# `id || ''` keeps it from doing so.
_FEW = f"SELECT * FROM (SELECT {{}} WHERE {_WITHIN} OFFSET 0) few WHERE {_BEFORE}"
_MANY = f"id || '' BETWEEN $1 AND $2 AND {_BEFORE}"
# It seeks from each group to the next, past all of its sessions.
_GROUPS = """
WITH RECURSIVE found (last) AS (
    VALUES (''::bytea) UNION ALL
    SELECT (SELECT grp FROM {} AND grp > last ORDER BY grp LIMIT 1)
    FROM found WHERE last IS NOT NULL
) SELECT ARRAY(SELECT last FROM found WHERE last > '')
"""
_IN_ORDER = "ORDER BY grp DESC, active DESC, id DESC LIMIT"
# A group's head is its newest session. Only the groups with the $5 newest heads can be on the page,
# and if there are that many, no session that is older than all those heads.
_MERGED = f"""
WITH heads AS (
    SELECT chosen, active, id FROM unnest($6::bytea[]) chosen, LATERAL (
        SELECT active, id FROM {{0}} AND {_MANY} {_IN_ORDER} 1
    ) head {_NEWEST} $5
) SELECT found.id FROM heads, LATERAL (
    SELECT active, id FROM {{0}} AND {_MANY}
    AND active >= (SELECT CASE WHEN count(*) = $5 THEN min(active) ELSE 0 END FROM heads)
    {_IN_ORDER} $5
) found ORDER BY found.active DESC, found.id DESC LIMIT $5
"""
# The plans are kept, and must not depend on the statistics, which lag behind a growing store.
_BY_INDEX = """
SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL jit = off; SET LOCAL enable_sort = off;
SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off
"""
# This commit needn't be durable, since the next start indexes whatever is missing.
_WRITE = f"""
WITH lacking AS (
    SELECT id FROM sessionwire_sessions WHERE id = ANY($1) AND length(grp) = 0 AND active + 0 > 0
    ORDER BY id FOR UPDATE
), done AS (
    UPDATE sessionwire_sessions s SET grp = new.grp
    FROM unnest($1::text[], $2::bytea[]) new (id, grp) JOIN lacking USING (id)
    WHERE s.id = lacking.id RETURNING s.id, s.active, {NO_WAIT}
) INSERT INTO sessionwire_shelves SELECT id, shelf, grp, active
FROM unnest($3::text[], $4::bytea[], $5::bytea[]) new (id, shelf, grp) JOIN done USING (id)
"""


async def list_sessions(
    db: Connection, prefix: str, before: tuple[int, str] | None, limit: int, only: Selection | None
) -> list[SummaryRow]:
    if not (prefix.isascii() and prefix.isprintable()):
        return []
    ids = (prefix, prefix + "\x7f")
    page = (*ids, *(before or (2**62, "")), limit)
    count = f"SELECT count(*) FROM (SELECT FROM sessionwire_sessions WHERE {_WITHIN} LIMIT $3) few"
    is_few = prefix and await db.fetchval(count, *ids, MAX_ROWS_TO_SORT) < MAX_ROWS_TO_SORT
    if only is None:
        few = _FEW.format(LISTED.removeprefix("SELECT "))
        rows = await db.fetch(f"{few if is_few else f'{LISTED} WHERE {_MANY}'} {_NEWEST} $5", *page)
        return [SummaryRow(*row) for row in rows]
    async with db.transaction(readonly=True):
        await db.execute(_BY_INDEX)
        return await _list_selected(db, page, only, is_few=bool(is_few))


async def _list_selected(
    db: Connection, page: tuple[object, ...], only: Selection, *, is_few: bool
) -> list[SummaryRow]:
    # `grp` is matched in an array and sorted by, to keep the planner off the index of activity.
    table, in_partition, in_group = "sessionwire_sessions", "true", "grp = ANY(ARRAY[chosen])"
    if only.partition != MAIN_PARTITION:
        table, in_group = "sessionwire_shelves", "grp = chosen"
        in_partition = f"shelf = decode('{only.partition.hex()}', 'hex')"
    source = f"{table} WHERE {in_partition}"
    groups = list(filter(only.accepts, await db.fetchval(_GROUPS.format(source))))
    if not groups:
        return []
    found = _MERGED.format(f"{source} AND {in_group}")
    if is_few:
        few = _FEW.format(f"* FROM {table}")
        found = f"SELECT id FROM ({few} AND {in_partition} AND grp = ANY($6) {_NEWEST} $5) page"
    select = f"{LISTED} WHERE id = ANY(ARRAY({found})) ORDER BY active + 0 DESC, id DESC"
    return [SummaryRow(*row) for row in await db.fetch(select, *page, groups)]


async def list_unindexed(db: Connection, limit: int) -> list[SummaryRow]:
    lacking = "grp = ANY(ARRAY[''::bytea]) AND active > 0"
    rows = await db.fetch(f"{LISTED} WHERE {lacking} {_IN_ORDER} $1", limit)
    return [SummaryRow(*row) for row in rows]


async def put_if_missing(db: Connection, sessions: Mapping[str, IndexKeys]) -> None:
    entries = [(id, *entry) for id, keys in sessions.items() for entry in keys.partitions]
    groups = [keys.group for keys in sessions.values()]
    await db.execute(_WRITE, list(sessions), groups, *([e[n] for e in entries] for n in range(3)))
