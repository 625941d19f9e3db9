"""Ordinary types for `nn.Module`: its calls, what it registers, and the members of its containers."""
