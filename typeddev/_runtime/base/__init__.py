"""What the rest stands on: errors, devices by name, and marks for `torch.compile`."""
