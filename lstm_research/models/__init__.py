"""The slot that every model fills, and the built-in families."""
