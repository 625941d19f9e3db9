"""What each PyTorch operation demands and returns, as data. Imports nothing else of typeddev, and no torch."""
