"""Generated tasks on memory, recall and state tracking."""
