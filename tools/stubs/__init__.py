"""The generator of the strict tier's stubs: `python -m tools.stubs`."""
