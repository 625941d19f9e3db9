"""What `On[T, X]` is at run time: `Annotated[T, Placement(X)]`, which any reader of annotations takes for `T`."""

from __future__ import annotations

import operator
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar, get_origin

from typeddev._runtime.base.dynamo import is_dynamos
from typeddev._runtime.device_types import specs
from typeddev._runtime.device_types.aliases import parameters_of

if TYPE_CHECKING:
    _Annotated = Any
else:
    _Annotated = type(Annotated[object, None])


@dataclass(frozen=True)
class Placement:
    """The mark that `On[T, X]` leaves in `Annotated`."""

    argument: Any  # X, as it was written


class _Form(type):
    """The metaclass of `On`, which can be subscripted and not called."""

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError('"On" is only an annotation. Move a value with .to(device)')

    def __getitem__(cls, arguments: Any) -> Any:
        if not isinstance(arguments, tuple) or len(arguments) != 2:
            raise TypeError('"On" takes a type and a device type, as in On[nn.Module, Dev]')
        held, device = arguments
        if is_dynamos(sys._getframe(1)):  # for a nested function, which is not checked. Dynamo cannot hold our alias
            return held
        specs.parse(device)  # refuses what is no device type
        return OnAlias(held, device)


class On(metaclass=_Form):
    """`On[T, X]` is a `T` whose tensors, parameters and buffers are all on the device X."""


class OnAlias(_Annotated, _root=True):  # type: ignore[misc,call-arg]
    """Also counts the variables of X as parameters, so that an alias of it can be subscripted. `Annotated` does not."""

    def __init__(self, held: Any, device: Any) -> None:
        plain: Any = Annotated[held, Placement(device)]
        super().__init__(plain.__origin__, plain.__metadata__)
        self.__written__ = (held, device)  # typing hands any other name on to T
        self.__parameters__ = tuple(dict.fromkeys((*parameters_of(held), *parameters_of(device))))

    def __getitem__(self, arguments: Any) -> Any:
        given = arguments if isinstance(arguments, tuple) else (arguments,)
        if len(given) != len(self.__parameters__):
            raise TypeError(f"{self!r} takes {len(self.__parameters__)} type arguments, not {len(given)}")
        values = dict(zip(self.__parameters__, given, strict=True))
        return On[tuple(_substituted(part, values) for part in self.__written__)]

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (On, self.__written__)


def placement_of(annotation: Any) -> Placement | None:
    """The mark of an `On`. Of two in one another, the inner one holds."""
    marks = annotation.__metadata__ if get_origin(annotation) is Annotated else ()
    return next((mark for mark in marks if isinstance(mark, Placement)), None)


def _substituted(annotation: Any, values: dict[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return values[annotation]
    given = tuple(values[parameter] for parameter in parameters_of(annotation))
    return annotation[given] if given else annotation
