"""Equations, one family a file. Each is written once; the back ends derive the rest."""
