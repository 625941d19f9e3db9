"""`td.load`: saved tensors and programs, opened on a named device."""
