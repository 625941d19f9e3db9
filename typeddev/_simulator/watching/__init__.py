"""Recording and guarding. Both listen to the same events, from a simulated GPU or a real one."""
