"""Whole networks: embedding, layers and readout; their sizes; weights from other libraries."""
