"""The output formats of `typeddev check`. Each module has `render(outcome)`."""
