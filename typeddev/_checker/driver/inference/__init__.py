"""Infer device signatures from how functions use their parameters."""
