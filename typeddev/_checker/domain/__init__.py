"""Abstract values and devices, the heap, and their joins."""
