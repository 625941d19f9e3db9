"""What runs beside torch: the types, factories, assertions, audit and tracing support."""
