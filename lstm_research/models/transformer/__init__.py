"""The opponent without recurrence."""
