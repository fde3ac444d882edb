"""Tables: Parquet, Arrow, CSV and JSON Lines files, and tables in memory."""
