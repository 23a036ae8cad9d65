"""DuckDB read models: segments, the catalog and queries."""
