"""An override inherits the device annotations that it does not write itself."""

from __future__ import annotations

from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import Function
from typeddev._checker.symbols import annotation_reader
from typeddev._checker.symbols.function_info import FunctionInfo

_REPLACED_FREELY = frozenset({"__init__", "__new__", "__post_init__"})


def overridden(method: Function) -> Function | None:
    """Find the method whose callers may reach this one instead."""
    cls = method.owner
    if cls is None or method.name in _REPLACED_FREELY or cls.outline.members.get(method.name) is not method.node:
        return None
    return cls.method(method.name, after=cls)


def seen_from(cls: Class, ancestor: Class, annotation: Annotation) -> Annotation:
    """Put an ancestor's annotation in terms of a class's own type variables."""
    for base in cls.bases:
        if isinstance(base.value, Class) and ancestor in base.value.mro:
            pairs = zip(base.value.variables, base.arguments, strict=False)
            given = {name: Annotation(Form.PLACE, device=device) for name, device in pairs if device}
            return annotation_reader.substitute(seen_from(base.value, ancestor, annotation), given)
    return annotation


def inherit(method: Function, info: FunctionInfo, base: Function, promised: FunctionInfo) -> None:
    """Complete a method's signature from that of the method which it overrides."""
    assert method.owner
    assert base.owner
    if not promised.has_contract or (info.binding == "static") != (promised.binding == "static"):
        return
    ours, theirs = info.outline, promised.outline
    pairs = zip(theirs.positional, ours.positional, strict=False)
    renamed = {old.arg: new.arg for old, new in pairs if new.arg not in theirs.names}
    for name, annotation in promised.annotations.items():
        own = name if name in ours.names or name == "return" else renamed.get(name)
        if own and _says_less(info.annotations.get(own), annotation):
            info.annotations[own] = seen_from(method.owner, base.owner, annotation)
            info.inherited.add(own)
    gathered = {each for name, each in promised.annotations.items() if name in theirs.names - ours.names - {*renamed}}
    if len(contracts := [each for each in gathered if each.is_contract]) == 1:
        for starred in filter(None, (method.node.args.vararg, method.node.args.kwarg)):
            if starred.arg not in info.annotations:
                info.annotations[starred.arg] = seen_from(method.owner, base.owner, contracts[0])
    info.has_contract = True


def _says_less(own: Annotation | None, inherited: Annotation) -> bool:
    return own is None or (not own.is_contract and inherited.is_contract and own.form is inherited.form)
