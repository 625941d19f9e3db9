"""Modules, and classes of modules, that a constructor is given. They count by `nn.Module`'s default signature."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from typeddev._checker.contracts import fields, promises
from typeddev._checker.domain import joins, qualnames
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import DeviceVariable
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    NONE,
    Args,
    Choice,
    Dict,
    Function,
    Instance,
    Maybe,
    Parameter,
    Partial,
    Ref,
    Scope,
    Seq,
    Tensor,
    Untyped,
    Value,
    not_none,
    parts_of,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, effects, module_tree, unseen
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located


def module_class(run: Run, function: Function, parameter: ast.arg) -> Value | None:
    """Give what a parameter holds if its annotation or its default says that calling it makes a module."""
    if not (function.owner.is_annotated if function.owner else function.scope.file.imports_typeddev):
        return None
    outline = run.symbols.info(function).outline
    written = outline.defaults.get(parameter.arg)
    may_be_none = any(
        map(_allows_none, [written, *syntax.nodes([parameter.annotation] if parameter.annotation else [])])
    )
    if written and _allows_none(written):
        written = outline.fallback_for(parameter.arg)
    if isinstance(written, ast.Call) and syntax.last_name(written) == "partial" and written.args:
        written = written.args[0]
    default = run.symbols.names.resolve(written, function.scope) if written else None
    is_layer = isinstance(default, Ref) and qualnames.layer_name(default.name)
    is_own = isinstance(default, Class) and default.is_module
    made = _made_by(run, parameter.annotation, function.scope) if parameter.annotation else ANY
    maker: Value
    if made.cls and made.cls.is_module:
        maker = made.cls
    elif is_layer or is_own or made.form is Form.MODULE:
        maker = joins.join(default, unseen.MODULE_CLASS) if default and is_own else unseen.MODULE_CLASS
    else:
        return None
    return Maybe(maker) if may_be_none else maker


def _allows_none(node: ast.AST | None) -> bool:
    return node is not None and (getattr(node, "value", ...) is None or syntax.last_name(node) == "Optional")


def _made_by(run: Run, node: ast.expr, scope: Scope) -> Annotation:
    """Read the result out of `type[...]` or `Callable[..., ...]`, which may be optional."""
    if isinstance(node, ast.BinOp):
        sides = [each for each in (node.left, node.right) if not _allows_none(each)]
        return _made_by(run, sides[0], scope) if len(sides) == 1 else ANY
    if isinstance(node, ast.Subscript) and syntax.last_name(node.value) == "Optional":
        return _made_by(run, node.slice, scope)
    if isinstance(node, ast.Subscript) and syntax.last_name(node.value) in ("type", "Type"):
        made = run.symbols.annotation(node.slice, scope)
    else:
        whole = run.symbols.annotation(node, scope)
        made = whole.parts[-1] if whole.form is Form.CALLABLE else ANY
    return ANY if made.is_contract else made


def _holds_modules(annotation: Annotation) -> bool:
    return annotation.form is Form.MODULE or any(map(_holds_modules, annotation.parts))


def _may_be_called(function: Function, name: str) -> bool:
    """Tell whether a function does more with a parameter than to use its attributes."""
    inside = syntax.nodes([function.node])
    owners = {node.value for node in inside if isinstance(node, ast.Attribute) and node.attr != "forward"}
    return any(isinstance(node, ast.Name) and node.id == name and node not in owners for node in inside)


def check_call(run: Run, function: Function, given: dict[str, Value], receiver: Value | None, node: Located) -> None:
    """Hold what a call hands to annotated code to what that takes it for, such as the default signature of a module."""
    info, owner = run.symbols.info(function), function.owner
    if run.muted or run.frame.is_proved_apart or not (info.has_contract or (owner and owner.is_annotated)):
        return
    if not info.has_contract and not (function.name == "__init__" and owner and run.symbols.has_contracts(owner)):
        return
    is_proved_again = receiver is run.frame.receiver  # as a subclass is, which calls its base's constructor
    for name, default in () if info.has_contract or is_proved_again else info.outline.defaults.items():
        is_number = name not in info.annotations and isinstance(getattr(default, "value", None), (int, float))
        is_tensor = name in given and isinstance(not_none(given[name]), (Tensor, Parameter))
        if is_number and is_tensor and name not in info.outline.tested_for_tensors:
            message = f'"{name}" is given a tensor, but the proofs of its class take it for a number, like its default'
            require.presume(run, node, message, "Annotate the parameter", is_declared=True)
    injected = [
        part
        for each in (*info.outline.named, *filter(None, (function.node.args.vararg, function.node.args.kwarg)))
        if each.arg in given and given[each.arg] is not receiver
        if _holds_modules(info.annotations.get(each.arg, ANY))
        or (info.annotations.get(each.arg, ANY).is_anything and _may_be_called(function, each.arg))
        or module_class(run, function, each)
        for part in _unpacked(given[each.arg])
    ]
    makers = {each.name for each in injected if isinstance(each, Class)}
    makers.update(*(run.symbols.info(each).outline.called for each in injected if isinstance(each, Function)))
    built = module_tree.descendants(receiver)[1:] if makers and isinstance(receiver, Instance) else []
    for module in (*injected, *(each for each in built if each.cls and each.cls.name in makers)):
        if isinstance(module, Instance) and any(part.cls for part in module_tree.descendants(module)):
            _check_default_signature(run, module, node)


def check_replacement(run: Run, owner: Instance, before: Value | None, value: Value, node: Located) -> None:
    """Hold a submodule that replaces one of another class to the default signature, as no proof has seen it."""
    old, new, cls = not_none(before or NONE), not_none(value), owner.cls
    if run.muted or run.frame.is_proved_apart or not (cls and cls.is_annotated and isinstance(new, Instance)):
        return
    if not (new.is_module and getattr(old, "is_module", False)) or fields.is_being_built(run, owner):
        return
    known = {part.cls for part in module_tree.descendants(old)} if isinstance(old, Instance) else set()
    if {part.cls for part in module_tree.descendants(new)} - {None, *known} and run.symbols.has_contracts(cls):
        _check_default_signature(run, new, node)


def _unpacked(value: Value, depth: int = 0) -> Iterator[Value]:
    value = not_none(value)
    if isinstance(value, (Seq, Dict, Partial, Choice)) and depth < unseen.MAX_DEPTH:
        for part in [option for option, _ in value.options] if isinstance(value, Choice) else parts_of(value):
            yield from _unpacked(part, depth + 1)
    elif isinstance(value, Instance) and value.cls is None and value.kind in ("ModuleList", "ModuleDict"):
        yield from (member for _, member in module_tree.registered(value))
    elif not isinstance(value, Instance) or value.is_module:
        yield value


def _check_default_signature(run: Run, module: Instance, node: Located) -> None:
    """Move the module to any device, and call it there. Whatever is not proved of that call is a gap."""
    run.meets_contracts = True
    if not run.is_thorough:
        return  # the entry point is followed again
    home = Tensor(DeviceVariable("its device"), BATCH)
    with require.for_other_proofs(run):
        run.interpreter.finish_init(run, module, force=True)
        for each in aliases.may_be(module):  # whichever of them it is
            if isinstance(each, Instance):
                effects.move(run, each, home)
        result = run.interpreter.call(run, module, _inputs(run, module, home, node))
        name = module.cls.name if module.cls else module.kind
        message = f'"{name}" is given as a plain module, so its result must be on {{0}}, and is on {{1}}'
        require.presume_together(run, node, message, (home, *unseen.reached([result])), "Declare its class instead")


def _inputs(run: Run, module: Instance, home: Tensor, node: Located) -> Args:
    forward = module.cls.method("forward") if module.cls else None
    if forward is None:
        return Args(node, [home])
    info, args = run.symbols.info(forward), Args(node, [home])
    for name in (each.arg for each in info.outline.named[2:]):
        annotation, default = info.annotations.get(name, ANY), info.outline.defaults.get(name)
        if annotation.example or (annotation.variables and annotation.is_contract):
            args.keywords[name] = promises.assume(
                run, annotation, name, node, dict.fromkeys(annotation.variables, home)
            )
        elif default is None or _allows_none(default):
            beside = Untyped(name, home.device)
            args.keywords[name] = joins.join(beside, NONE) if default else beside
    return args
