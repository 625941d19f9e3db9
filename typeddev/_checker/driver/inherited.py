"""Prove an inherited method again for a subclass that changes what it uses."""

from __future__ import annotations

from typeddev._checker.contracts import signatures
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.domain.annotations import ANY
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import UNKNOWN, Args, Function, Instance, Scope
from typeddev._checker.driver import entry_points
from typeddev._checker.engine.run import Frame, Run
from typeddev._checker.interpreter import functions
from typeddev._checker.source import outlines
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._checker.symbols import overrides


def affected(run: Run, cls: Class) -> list[Function]:
    """List the ancestors' annotated methods whose own proofs may not hold for this class."""
    found = []
    for ancestor in cls.mro[1:] if cls.is_annotated else ():
        # A base that has the method was checked with all that it inherits.
        checked = next(b.value.mro for b in cls.bases if isinstance(b.value, Class) and ancestor in b.value.mro)
        added = [each.outline for each in cls.mro if each not in checked]
        changed = {name for outline in added for name in (*outline.members, *outline.stores)}
        for name, node in ancestor.outline.members.items() if not ancestor.scope.file.is_installed else ():
            if not isinstance(node, FUNCTIONS) or name == "__init__":
                continue
            method = Function(node, ancestor.scope, ancestor)
            info = run.symbols.info(method)
            if not info.has_contract:
                continue
            if _is_displaced(cls, method):
                found += [method] * (name in changed)
            elif not info.outline.is_stub and info.binding != "static" and _can_run(cls, ancestor, name):
                found += [method] * (not changed.isdisjoint({"__init__", "*", *_used_by(cls, method)}))
    return found


def _is_displaced(cls: Class, method: Function) -> bool:
    """Tell whether an assignment or an unrelated class's method takes its place, without inheriting its signature."""
    found = cls.find(method.name)
    return found is not None and (method.owner not in found[0].mro or not isinstance(found[1], FUNCTIONS))


def _can_run(cls: Class, ancestor: Class, name: str) -> bool:
    """Tell whether a method is not overridden, or is reached through `super()`."""
    if (found := cls.find(name)) and found[0] is ancestor:
        return True
    heirs = cls.mro[: cls.mro.index(ancestor)]
    callers = (method for heir in heirs for method in heir.outline.later_methods(name))
    return any(name in method.attributes and name not in method.own_calls for method in callers)


def _used_by(cls: Class, method: Function) -> set[str]:
    """Collect the attributes that a method mentions, with those of the methods among them."""
    used: set[str] = set()
    pending = [method]
    while pending:
        function = pending.pop()
        new = outlines.of_function(function.scope.file, function.node).attributes - used
        used |= new
        pending += filter(None, map(cls.method, new))
    return used


def enter(run: Run, method: Function, instance: Instance, is_thorough: bool) -> None:
    """Call the method from the subclass's heading, with whatever its signature allows."""
    cls, owner, info = instance.cls, method.owner, run.symbols.info(method)
    assert cls
    assert owner
    run.frame = Frame(Scope(cls.scope.file, cls.scope), None, run.heap.mark())
    run.frame.receiver = instance
    entry_points.begin(run, info.has_contract, is_thorough)
    heading = signatures.heading(cls.node)
    promised = {name: overrides.seen_from(cls, owner, each) for name, each in info.annotations.items()}
    receiver = None if info.binding == "static" else cls if info.binding == "class" else instance
    given = entry_points.parameters(run, method, promised, receiver, heading)
    is_displaced = _is_displaced(cls, method)
    if is_displaced:
        result = run.interpreter.load(run, instance, method.name, heading)
        if info.binding != "property":
            values = [given[each.arg] for each in info.outline.positional if given[each.arg] is not receiver]
            keywords = {each.arg: given[each.arg] for each in method.node.args.kwonlyargs}
            result = run.interpreter.call(run, result, Args(heading, values, keywords))
    else:
        result = functions.enter(run, method, info, given, Args(heading, []), receiver, is_inherited=True)
    if result is not UNKNOWN or info.outline.returns or is_displaced:
        subject = f'The result of "{method.name}", which "{cls.name}" inherits,'
        Demand(run, heading, subject, None).holds(result, promised.get("return", ANY))
