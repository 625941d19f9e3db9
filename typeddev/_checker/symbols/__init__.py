"""Imports, global names and annotations, resolved once for a project."""
