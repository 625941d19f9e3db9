"""The state of one run, and the obligations that it records."""
