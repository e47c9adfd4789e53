"""Symbols, such as words, characters or class names, as numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Int


class Vocabulary:
    """Numbers a list of symbols in order. Every other symbol gets the number just below the first.

    Args:
        symbols: The known symbols. Store this list in `Data.preprocessing`, to number new data in the same way.
        first: The number of the first symbol. Those below it are reserved, and the highest of them means unknown.

    Example:
        >>> known = lr.Vocabulary.most_frequent("to be or not to be".split(), size=2)
        >>> known
        ['be', 'to']
        >>> lr.Vocabulary(known).encode(["to", "see", "be"]).tolist()
        [2, 0, 1]
    """

    def __init__(self, symbols: Sequence[str], first: int = 1) -> None:
        self._numbers = {symbol: number for number, symbol in enumerate(symbols, first)}
        self._unknown = first - 1

    @staticmethod
    def most_frequent(symbols: Iterable[str], size: int, min_count: int = 1) -> list[str]:
        """Chooses the symbols that a vocabulary should know.

        Args:
            symbols: Every symbol of the training split, with its repeats.
            size: The most symbols to keep.
            min_count: Symbols that occur less often than this are left out.

        Returns:
            The symbols from most to least frequent, with ties in alphabetical order.
        """
        counts = Counter(symbols)
        ranked = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))
        return [symbol for symbol in ranked[:size] if counts[symbol] >= min_count]

    def encode(self, symbols: Collection[str]) -> Int[np.ndarray, " symbols"]:
        """Looks up the number of each symbol.

        Args:
            symbols: A list or an array of symbols, or a string of characters.

        Returns:
            Their numbers, as int32.
        """
        return np.fromiter((self._numbers.get(symbol, self._unknown) for symbol in symbols), np.int32, len(symbols))
