"""Traced and exported graphs: the devices that they name, and how to record none."""
