"""The tasks: their data, losses and scores. Each file holds one family."""
