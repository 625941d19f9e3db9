"""`pytest --as-gpu-user`. Only `options` is imported when the option is not given."""
