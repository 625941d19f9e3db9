"""What a module has registered: its parameters, buffers and submodules."""

from __future__ import annotations

from collections.abc import Iterator

from typeddev._checker.domain.values import (
    FALSE,
    MEMBERS,
    MODULE_DEVICE,
    Dict,
    Instance,
    Maybe,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    not_none,
)
from typeddev._checker.objects.untyped import WHOLE_MODULE

APART = "apart"  # with a name, it marks a part that is declared to be elsewhere than on the module's device
USES_OWN = "<uses its own tensors>"


UNNAMED = "<unnamed>"  # a Seq of the modules and parameters that were registered under unknown names


def is_buffer(module: Instance, name: object) -> bool:
    return module.attrs.get(("buffer", name), FALSE) is not FALSE


def may_be_plain(module: Instance, name: object) -> bool:
    """Tell whether some branch has left a tensor in an attribute without registering it."""
    return module.attrs.get(("plain", name), FALSE) is not FALSE


def registered(module: Instance) -> list[tuple[object, Value]]:
    """List its parameters, buffers and submodules, and what may be one, but for those that it keeps apart."""
    attrs, found = module.attrs, list[tuple[object, Value]]()
    for name, value in attrs.items():
        held = value.value if isinstance(value, Maybe) else value
        if type(held) is Dict and name in (MEMBERS, UNNAMED):
            found += ((key, not_none(member)) for key, member in held.entries.known.items())
            found += ((None, not_none(member)) for member in held.entries.rest)
        elif type(held) is Seq and name in (MEMBERS, UNNAMED):
            found += ((str(i) if held.items.exact else None, not_none(m)) for i, m in enumerate(held.items.members))
        elif (
            type(held) is Parameter
            or (isinstance(held, Instance) and held.is_module)
            or (("buffer", name) in attrs and is_buffer(module, name))
        ) and (APART, name) not in attrs:
            found.append((name, held))
    return found


def unknown_parts(module: Instance) -> list[Untyped]:
    """List its submodules whose class is not known."""
    named = (
        not_none(value)
        for name, value in module.attrs.items()
        if str(name).isidentifier() and (APART, name) not in module.attrs
    )
    found = [each for each in named if isinstance(each, Untyped) and each.is_module]
    return found + [each for _, each in registered(module) if type(each) is Untyped]


def kept_apart(module: Instance) -> Iterator[tuple[str, Instance | Parameter]]:
    """Yield what it or a submodule has registered, and declares to be elsewhere."""
    for part in descendants(module):
        for key in list(part.attrs):
            if isinstance(key, tuple) and key[0] == APART:
                held = not_none(part.attrs.get(key[1], part))
                if isinstance(held, (Instance, Parameter)) and held is not part:
                    yield key[1], held


def homes_apart(module: Instance) -> dict[str, Tensor]:
    """Give a tensor of each part that it keeps apart."""
    found = (
        (name, own_tensors(held) if isinstance(held, Instance) else [held.tensor]) for name, held in kept_apart(module)
    )
    return {name: tensors[0] for name, tensors in found if tensors}


def whole_of(value: Value) -> Instance | None:
    """Give the library's model that an untyped value is a part of, such as one of its layers."""
    whole = value.parts.get(WHOLE_MODULE) if isinstance(value, Untyped) else None
    return whole if isinstance(whole, Instance) else None


def walk(module: Instance) -> Iterator[tuple[Instance, list[tuple[object, Value]]]]:
    """Yield a module and each submodule once, outer ones first, with what it has registered."""
    seen, parts = {module}, [module]
    for part in parts:
        yield part, (members := registered(part))
        for _, child in members:
            if isinstance(child, Instance) and child.is_module and child not in seen:
                seen.add(child)
                parts.append(child)


def descendants(module: Instance) -> list[Instance]:
    return [part for part, _ in walk(module)]


def own_parameters(module: Instance) -> list[Parameter]:
    """List the parameters of a module and its submodules.

    A module's home counts only if it stands for real tensors, or nothing else does.
    """
    found = [
        value
        for part, members in walk(module)
        for name, value in members
        if isinstance(value, Parameter)
        and (name != MODULE_DEVICE or USES_OWN in part.attrs or part.kind == "Pretrained")
    ]
    home = module.attrs.get(MODULE_DEVICE)
    is_sure = isinstance(home, Parameter) and not (home.tensor.origin and home.tensor.origin.is_default)
    return found or ([home] if is_sure and home else [])


def own_tensors(module: Instance) -> list[Tensor]:
    return [parameter.tensor for parameter in own_parameters(module)]
