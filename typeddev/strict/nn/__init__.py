"""The classes of `torch.nn`, typed by device."""

from typeddev.strict._lending import lend as _lend
from typeddev.strict._subscripts import allow_subscripts as _allow_subscripts

_lend(__name__)
_allow_subscripts()
