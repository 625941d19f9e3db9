"""Attributes whose names are computed. The constant parts of such a name tell which attributes it may mean."""

from __future__ import annotations

import ast
import re

from typeddev._checker.domain import lattice
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    UNKNOWN,
    Instance,
    Items,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    not_none,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers, unseen
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located

_STORED = "<stored by pattern>"
_ANYTHING = "*"


def pattern(name: ast.expr | None) -> str:
    """Spell a name with a star for each part that is computed."""
    if isinstance(name, ast.Constant) and isinstance(name.value, str):
        return name.value
    if isinstance(name, ast.BinOp) and isinstance(name.op, ast.Add):
        return pattern(name.left) + pattern(name.right)
    if isinstance(name, ast.BinOp) and isinstance(name.op, ast.Mod):
        return re.sub(r"%.*", _ANYTHING, pattern(name.left))
    if isinstance(name, ast.Call) and syntax.last_name(name) == "format":
        return re.sub(r"\{.*\}", _ANYTHING, pattern(syntax.receiver(name)))
    return "".join(map(pattern, name.values)) if isinstance(name, ast.JoinedStr) else _ANYTHING


def _may_agree(first: str, second: str) -> bool:
    ends = ([each.split(_ANYTHING)[at][::step] for each in (first, second)] for at, step in ((0, 1), (-1, -1)))
    return all(a.startswith(b) or b.startswith(a) for a, b in ends)


def _names(owner: Instance, wanted: str) -> list[str]:
    written = (name for cls in (owner.cls.mro if owner.cls else ()) for name in (*cls.outline.members, *cls.fields))
    expression = re.compile(".*".join(map(re.escape, wanted.split(_ANYTHING))))
    known = (name for name in dict.fromkeys((*owner.attrs, *written)) if isinstance(name, str) and name.isidentifier())
    return list(filter(expression.fullmatch, known))


def _stored(owner: Instance, wanted: str) -> list[Value]:
    lists = (held for key, held in owner.attrs.items() if key[0] == _STORED and _may_agree(key[1], wanted))
    return [member for held in lists for member in containers.members(held).members]


def read(run: Run, owner: Instance, wanted: str, node: Located) -> list[Value]:
    """List what the name may stand for. The list is empty if the name has no constant part."""
    if not wanted.strip(_ANYTHING) or not run.interpreter.finish_init(run, owner, force=True):
        return []
    return [*(run.interpreter.load(run, owner, name, node) for name in _names(owner, wanted)), *_stored(owner, wanted)]


def store(run: Run, module: Instance, wanted: str, value: Value, node: Located) -> None:
    """Keep a value for later reads, and presume that it is beside whatever it may replace."""
    held = not_none(value)
    present = (*(module.attrs.get(name) for name in _names(module, wanted)), *_stored(module, wanted))
    replaced = [old for old in map(not_none, filter(None, present)) if _may_replace(held, old)]
    if any(not isinstance(old, Untyped) or lattice.is_exact(old.device) for old in replaced):  # else nothing is known
        tensors = (each.shaped(NONSCALAR) for each in unseen.reached([held, *replaced]))
        message = "A value on {0} is stored under a computed name, and may replace one on {1}"
        require.presume_together(run, node, message, tensors, "Move it there first", is_declared=True)
    if not isinstance(members := module.attrs.get((_STORED, wanted)), Seq):
        run.heap.write(module.attrs, (_STORED, wanted), members := Seq((), False))
    function = run.frame.function
    is_building = (
        function and module.cls and (function.name == "__init__" or module.cls.only_initialises(function.name))
    )
    is_cache = not (is_building or replaced) and type(held) is Tensor  # an earlier call may have filled it
    containers.extend(run, members, Items((UNKNOWN if is_cache else value,), False))


def _may_replace(new: Value, old: Value) -> bool:
    """Tell whether torch lets one value take another's place: a module that of a module, and so on."""
    if getattr(new, "is_module", False) or getattr(old, "is_module", False):
        return getattr(new, "is_module", False) and getattr(old, "is_module", False)
    return isinstance(old, Tensor if isinstance(new, Tensor) else (Tensor, Parameter)) and as_tensor(new) is not None
