"""Intercept each call to torch, recognise it, and hand it to its handler."""
