"""SQL that reads ids, numbers and times however they are typed or spelled. What cannot be read is NULL."""

from duckdb import DuckDBPyRelation


def as_id(rows: DuckDBPyRelation, column: str) -> str:
    if _type(rows, column) in ("float", "double"):  # as pandas holds whole numbers with gaps among them
        return f"if(isfinite({column}), regexp_replace({column}::VARCHAR, '\\.0$', ''), NULL)"
    return f"nullif(trim({column}::VARCHAR), '')"


def as_number(rows: DuckDBPyRelation, column: str) -> str:
    return f"try_cast({column} AS DOUBLE)"


def as_time(rows: DuckDBPyRelation, column: str, day_first: bool | None) -> str:
    if _type(rows, column).startswith(("timestamp", "date")):
        return f"{column}::TIMESTAMP"
    number = f"try_cast({column} AS DOUBLE)"
    epoch = f"make_timestamp(try_cast({number} * if(abs({number}) < 1e11, 1e6, 1e3) AS BIGINT))"
    return f"coalesce({epoch}, try_cast({column}::VARCHAR AS TIMESTAMPTZ)::TIMESTAMP)"


def _type(rows: DuckDBPyRelation, column: str) -> str:
    return rows.select(column).types[0].id
