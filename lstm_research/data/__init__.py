"""Reading, scaling and splitting data, and where public data sets come from."""
