"""Weights from and to torch and Keras."""
