"""The parts of the mypy plugin. `plugin` joins them; `typeddev.mypy` is the entry point."""
