"""The pipeline that turns a query into a list."""
