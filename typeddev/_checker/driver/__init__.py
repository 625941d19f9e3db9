"""Entry points, the check of one file, and `Project`."""
