"""The names and numbers of the three splits."""

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST = range(len(SPLITS))
UNASSIGNED = -1
SPLIT_NAMES = {
    "train": TRAIN,
    "training": TRAIN,
    "valid": VALID,
    "validation": VALID,
    "val": VALID,
    "dev": VALID,
    "test": TEST,
}
"""The names that a user's file may give them."""
