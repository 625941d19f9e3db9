import pytest

from typeddev._rules import table
from typeddev._rules.judge import Operand, bind


@pytest.fixture
def call():
    """Bind a call in which each tensor or generator is given as an `Operand`."""

    def bound(name, *args, **kwargs):
        return bind(table.operation(name), args, kwargs, lambda value: value if isinstance(value, Operand) else None)

    return bound
