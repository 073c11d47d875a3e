"""A team that posts its events also exports them. This pairs each stored event with its row in the files."""

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.schema import AMOUNT, CLAIMED_TIME, EVENT, SESSION, STORED_ID, Scale, is_negative

# Rows that are equal in kind and amount pair up first, and then those where a side leaves something unsaid.
ROUNDS = ("kind", "size"), ("kind",), ("size",), ()
KIND = r"nullif(lower(regexp_replace(event, '[^\pL\pN]', '', 'g')), '')"  # the same for all its spellings


def find_copies(database: DuckDBPyConnection, scale: Scale | None) -> None:
    """Create the table `copies`, in which no row of `stored` or `filed` stands twice.

    The two of a pair have the same user, item, second and rating, and no kind or amount that differs.
    """
    _marks(database.table("stored"), scale, f"coalesce({CLAIMED_TIME}, timestamp)").to_table("stored_marks")
    _marks(database.view("filed"), scale, "timestamp").to_view("all_marks")
    database.execute("""
        CREATE TABLE filed_marks AS FROM all_marks SEMI JOIN stored_marks USING (user_id, item_id, second);
        CREATE TABLE pairs (stored_position BIGINT, filed_position BIGINT)""")
    for equal in ROUNDS:
        keys = ["user_id", "item_id", "second", "verdict", *equal]
        database.execute(f"""INSERT INTO pairs SELECT stored.position, filed.position
            FROM ({_unpaired("stored", keys)}) stored JOIN ({_unpaired("filed", keys)}) filed
            ON {" AND ".join(f"stored.{key} IS NOT DISTINCT FROM filed.{key}" for key in [*keys, "nth"])}
            WHERE coalesce(stored.kind = filed.kind, true) AND coalesce(stored.size = filed.size, true)""")
    database.execute(f"""CREATE TABLE copies AS
        SELECT pairs.*, COLUMNS('^({STORED_ID}|{SESSION})$'),
            if({CLAIMED_TIME} IS NULL, NULL, timestamp) AS arrival
        FROM pairs JOIN stored ON position = stored_position;
        DROP TABLE stored_marks; DROP TABLE filed_marks; DROP TABLE pairs""")


def is_against(rows: DuckDBPyRelation) -> str:
    """SQL for whether a row's kind or amount speaks against its item."""
    conditions = ["amount < 0"] if AMOUNT in rows.columns else []
    if EVENT in rows.columns:
        spellings = rows.select(EVENT).distinct().select(f"event, {KIND}").fetchall()
        conditions += [f"{KIND} = '{kind}'" for spelling, kind in spellings if is_negative(spelling, ())]
    return f"coalesce({' OR '.join([*conditions, 'false'])}, false)"


def _marks(rows: DuckDBPyRelation, scale: Scale | None, time: str) -> DuckDBPyRelation:
    """What is compared, of the usable rows. The verdict keeps a refund apart from its order."""
    against = is_against(rows)
    verdict = f"if({against}, '{scale.low}'::FLOAT, rating)" if scale else against
    return rows.filter(f"problem IS NULL AND {time} IS NOT NULL").select(f"""
        position, user_id, item_id, date_trunc('second', {time}) AS second, {verdict} AS verdict,
        {KIND if EVENT in rows.columns else "NULL::VARCHAR"} AS kind,
        {"abs(amount)" if AMOUNT in rows.columns else "NULL::FLOAT"} AS size""")


def _unpaired(side: str, keys: list[str]) -> str:
    """Numbered among their equals, from the last: of a rating that the files repeat, that one is kept."""
    nth = f"row_number() OVER (PARTITION BY {', '.join(keys)} ORDER BY kind, size, position DESC)"
    return f"SELECT *, {nth} AS nth FROM {side}_marks ANTI JOIN pairs ON position = {side}_position"
