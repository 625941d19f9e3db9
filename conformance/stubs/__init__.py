"""The generator of the strict tier's stubs: `python -m conformance.stubs`."""
