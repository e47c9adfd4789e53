"""Operators over time that have no parameters of their own."""
