"""CSV, JSON Lines and Parquet tables, and data frames."""
