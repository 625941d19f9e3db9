"""What `On[T, X]` is at run time: `Annotated[T, Placement(X)]`, which any reader of annotations takes for `T`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from typeddev._runtime.device_types import specs

if TYPE_CHECKING:
    _Annotated = Any
else:
    _Annotated = type(Annotated[object, None])


@dataclass(frozen=True)
class Placement:
    """The mark that `On[T, X]` leaves in `Annotated`."""

    argument: Any  # X, as it was written


class On:
    """`On[T, X]` is a `T` whose tensors, parameters and buffers are all on the device X."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise TypeError('"On" is only an annotation. Move a value with .to(device)')

    def __class_getitem__(cls, arguments: Any) -> Any:
        if not isinstance(arguments, tuple) or len(arguments) != 2:
            raise TypeError('"On" takes a type and a device type, as in On[nn.Module, Dev]')
        held, device = arguments
        specs.parse(device)  # refuses what is no device type
        return _Placed(held, device)


class _Placed(_Annotated, _root=True):  # type: ignore[misc,call-arg]
    """Also counts the variables of X as parameters, so that an alias of it can be subscripted. `Annotated` does not."""

    def __init__(self, held: Any, device: Any) -> None:
        plain: Any = Annotated[held, Placement(device)]
        super().__init__(plain.__origin__, plain.__metadata__)
        self.__written__ = (held, device)  # typing hands any other name on to T
        self.__parameters__ = tuple(dict.fromkeys((*_parameters(held), *_parameters(device))))

    def __getitem__(self, arguments: Any) -> Any:
        given = arguments if isinstance(arguments, tuple) else (arguments,)
        if len(given) != len(self.__parameters__):
            raise TypeError(f"{self!r} takes {len(self.__parameters__)} type arguments, not {len(given)}")
        values = dict(zip(self.__parameters__, given, strict=True))
        return On.__class_getitem__(tuple(_substituted(part, values) for part in self.__written__))

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (On, self.__written__)


def _parameters(annotation: Any) -> tuple[Any, ...]:
    if isinstance(annotation, TypeVar):
        return (annotation,)
    is_bare = isinstance(annotation, (type, *specs.ALIAS_TYPES)) and not hasattr(annotation, "__origin__")
    return () if is_bare else getattr(annotation, "__parameters__", ())


def _substituted(annotation: Any, values: dict[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return values[annotation]
    given = tuple(values[parameter] for parameter in _parameters(annotation))
    return annotation[given] if given else annotation
