"""The statements that list sessions, and that keep their index. They block."""

from sessionwire.records import MAIN_PARTITION, IndexKeys, Selection, SummaryRow

from ..interface import MAX_ROWS_TO_SORT
from .connection import Connection

LISTED = "SELECT id, seq, at, active, CAST(summary AS BLOB) FROM sessions"
GROUPS_PER_STATEMENT = 512

_PAGE = """
id >= ? AND id < ? AND active > 0 AND (active, id) < (?, ?) ORDER BY active DESC, id DESC LIMIT ?
"""
# It seeks from each group to the next, past all of its sessions.
_GROUPS = """
WITH RECURSIVE found (last) AS (
    VALUES (x'') UNION ALL
    SELECT (SELECT min(grp) FROM {} AND grp > last) FROM found WHERE last IS NOT NULL
) SELECT last FROM found WHERE last > x''
"""


def list_sessions(
    db: Connection, prefix: str, before: tuple[int, str] | None, limit: int, only: Selection | None
) -> list[SummaryRow]:
    ids = (prefix, prefix + "\x7f")
    page = (*ids, *(before or (2**62, "")), limit)
    count = "SELECT count(*) FROM (SELECT 1 FROM sessions WHERE id >= ? AND id < ? LIMIT ?)"
    is_few = prefix and db.execute(count, (*ids, MAX_ROWS_TO_SORT)).fetchone()[0] < MAX_ROWS_TO_SORT
    if only is None:
        index = "sqlite_autoindex_sessions_1" if is_few else "sessions_by_activity"
        rows = db.execute(f"{LISTED} INDEXED BY {index} WHERE {_PAGE}", page)
        return [SummaryRow(*row) for row in rows]
    if only.partition == MAIN_PARTITION:
        by_group = "sessions INDEXED BY sessions_by_group WHERE true"
        by_id = "sessions INDEXED BY sqlite_autoindex_sessions_1 WHERE true"
    else:
        where = f"WHERE shelf = x'{only.partition.hex()}'"
        by_group = f"shelves INDEXED BY shelves_by_group {where}"
        by_id = f"shelves INDEXED BY sqlite_autoindex_shelves_1 {where}"
    groups = [group for (group,) in db.execute(_GROUPS.format(by_group)) if only.accepts(group)]
    found: list[tuple[int, str]] = []
    for start in range(0, len(groups), GROUPS_PER_STATEMENT):
        some = groups[start : start + GROUPS_PER_STATEMENT]
        # SQLite leaves a group at its first row that is too old for the page.
        source = f"{by_id if is_few else by_group} AND grp IN ({','.join('?' * len(some))})"
        found += db.execute(f"SELECT active, id FROM {source} AND {_PAGE}", (*some, *page))
    newest = [id for _, id in sorted(found, reverse=True)[:limit]]
    select = f"{LISTED} WHERE id IN ({','.join('?' * len(newest))}) ORDER BY +active DESC, id DESC"
    return [SummaryRow(*row) for row in db.execute(select, newest)]


def list_unindexed(db: Connection, limit: int) -> list[SummaryRow]:
    rows = db.execute(
        f"{LISTED} INDEXED BY sessions_by_group WHERE grp = x'' AND active > 0"
        " ORDER BY active DESC LIMIT ?",
        (limit,),
    )
    return [SummaryRow(*row) for row in rows]


def put(db: Connection, session: str, keys: IndexKeys) -> None:
    """It writes only what differs, since each load's first commit sends the keys again."""
    db.execute("UPDATE sessions SET grp = ?2 WHERE id = ?1 AND grp <> ?2", (session, keys.group))
    stored = db.execute("SELECT shelf, grp FROM shelves WHERE id = ?", (session,))
    if set(stored) != set(keys.partitions):
        db.execute("DELETE FROM shelves WHERE id = ?", (session,))
        db.executemany(
            "INSERT INTO shelves SELECT id, ?, ?, active FROM sessions WHERE id = ?",
            [(*entry, session) for entry in keys.partitions],
        )


def put_if_missing(db: Connection, session: str, keys: IndexKeys) -> None:
    lacks = "SELECT 1 FROM sessions WHERE id = ? AND +grp = x'' AND +active > 0"
    if db.execute(lacks, (session,)).fetchone():
        put(db, session, keys)


def clear(db: Connection) -> None:
    with db.transaction():
        db.execute("DELETE FROM shelves")
        db.execute("UPDATE sessions SET grp = x'' WHERE grp > x''")
