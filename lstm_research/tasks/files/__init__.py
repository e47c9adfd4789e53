"""Tasks that read files."""
