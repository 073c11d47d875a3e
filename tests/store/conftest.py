from tests.servers import bucket, database_url, films, personal, popular, postgres, stock  # noqa: F401
