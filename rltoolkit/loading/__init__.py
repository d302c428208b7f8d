"""`load`, `scan` and `sample`; the registry of games; Parquet as a container."""
