"""The sLSTM, the mLSTM, and stacks of both."""
