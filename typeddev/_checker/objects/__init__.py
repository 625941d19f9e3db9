"""Containers, untyped values, module trees, and what unseen code may do to them."""
