"""The content of each table, before it has a format."""
