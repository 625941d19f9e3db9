"""Write the signatures that the checker infers."""
