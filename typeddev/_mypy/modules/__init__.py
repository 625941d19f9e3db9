"""Ordinary types for `nn.Module`: its calls, what it registers, and the members of its containers.

It knows nothing of devices. Beyond mypy's public hooks it needs the checker's `tree`, `errors.ignored_files`,
`analyze_member_access` and `Instance.extra_attrs`.
"""
