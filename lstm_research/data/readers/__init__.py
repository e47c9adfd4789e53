"""Users' files as arrays. Only `options` is light enough to import before a task is loaded."""
