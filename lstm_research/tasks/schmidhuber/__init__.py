"""The tasks of the early LSTM papers, by Hochreiter, Gers and Schmidhuber."""
