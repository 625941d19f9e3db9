"""`pytest --typeddev-packages`."""
