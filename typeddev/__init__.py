"""Device types for PyTorch."""
