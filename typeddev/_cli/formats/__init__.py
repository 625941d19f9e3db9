"""The output formats of `typeddev check`."""
