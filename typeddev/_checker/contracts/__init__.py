"""Values held to device annotations, and the values that annotations promise."""
