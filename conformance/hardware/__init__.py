"""Compare what the project measured on the oracle with a real GPU."""
