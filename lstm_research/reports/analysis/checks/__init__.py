"""The audit's checks. Each describes one flaw in words, and gives an empty text where there is none."""
