"""The strict tier: the objects of `typeddev` and `torch`, with stubs in which `Tensor[Dev]` is a real generic class."""

from typeddev.strict._lending import lend as _lend

_lend(__name__)
