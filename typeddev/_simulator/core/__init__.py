"""The simulated machine, the tags on its tensors, and its errors. Every other part builds on these."""
