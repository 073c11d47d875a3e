from tests.servers import bucket, database_url, films, personal, pgbouncer, popular, postgres, stock  # noqa: F401
