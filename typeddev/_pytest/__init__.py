"""The pytest plugins. Each is inert, and imports no torch, until its option is given."""
