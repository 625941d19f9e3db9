"""The functions of `torch.fft`, typed by device."""

from typeddev.strict._lending import lend as _lend

_lend(__name__)
