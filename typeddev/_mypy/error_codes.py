"""typeddev's codes as mypy's. Making an `ErrorCode` registers it, so that mypy's flags accept its name."""

from __future__ import annotations

from mypy.errorcodes import ErrorCode

from typeddev import _codes

_CATEGORY = "typeddev"

PARENT = ErrorCode(_codes.PARENT, "Check the devices of tensors", _CATEGORY)
# All are enabled as far as mypy knows: whether a finding is opt-in depends on the finding and on typeddev's settings.
BY_NAME = {name: ErrorCode(name, code.summary, _CATEGORY, sub_code_of=PARENT) for name, code in _codes.CODES.items()}
