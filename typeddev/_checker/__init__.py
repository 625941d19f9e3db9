"""An abstract interpreter over `ast` that follows devices. It imports neither torch nor mypy, and runs no user code."""
