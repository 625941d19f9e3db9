"""Factories and module construction with a required device."""
