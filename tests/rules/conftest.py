import pytest

from typeddev._rules import table
from typeddev._rules.judge import TensorFacts, bind


@pytest.fixture
def call():
    """Bind a call in which each tensor or generator is given as an `TensorFacts`."""

    def bound(name, *args, **kwargs):
        return bind(
            table.operation(name), args, kwargs, lambda value: value if isinstance(value, TensorFacts) else None
        )

    return bound
