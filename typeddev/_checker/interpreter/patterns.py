"""The patterns of a `match` statement."""

from __future__ import annotations

import ast

from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    Array,
    Dict,
    Instance,
    Seq,
    Tensor,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers, type_tests


def matches(run: Run, pattern: ast.pattern, value: Value) -> bool | None:
    """Tell whether a value of one type matches, or give None if that is not known."""
    if isinstance(pattern, ast.MatchAs):
        return matches(run, pattern.pattern, value) if pattern.pattern else True
    if isinstance(pattern, ast.MatchOr):
        answers = [matches(run, each, value) for each in pattern.patterns]
        return True if True in answers else None if None in answers else False
    if isinstance(pattern, ast.MatchClass):
        answer = type_tests.is_instance(value, run.eval(pattern.cls))
        return None if answer and (pattern.patterns or pattern.kwd_patterns) else answer
    if isinstance(pattern, ast.MatchSingleton) and pattern.value is None and value is NONE:
        return True
    if isinstance(pattern, ast.MatchSequence) and isinstance(value, Seq) and value.kind and value.items.exact:
        is_simple = all(isinstance(each, ast.MatchAs) and not each.pattern for each in pattern.patterns)
        return len(pattern.patterns) == len(value.items.members) if is_simple else None
    own = Seq if isinstance(pattern, ast.MatchSequence) else Dict if isinstance(pattern, ast.MatchMapping) else None
    is_other = isinstance(value, (Tensor, Array, Seq, Dict)) or value is NONE
    return False if is_other and type(value) is not own and not isinstance(pattern, ast.MatchValue) else None


def bind(run: Run, pattern: ast.pattern, value: Value) -> None:
    """Assign the names that a pattern captures from a value that matches it."""
    held, inner = unwrap(value), list[tuple[ast.pattern, Value]]()
    if isinstance(pattern, ast.MatchAs):
        inner = [(pattern.pattern, value)] if pattern.pattern else []
    elif isinstance(pattern, ast.MatchSequence) and isinstance(held, Seq):
        members, parts = held.items.members, pattern.patterns
        is_paired = held.items.exact and len(members) == len(parts) and ast.MatchStar not in map(type, parts)
        inner = list(zip(parts, members if is_paired else [containers.any_member(members)] * len(parts), strict=True))
    elif isinstance(pattern, ast.MatchMapping) and isinstance(held, Dict):
        found = [containers.lookup(held, run.eval(key)) for key in pattern.keys]
        inner = list(zip(pattern.patterns, found, strict=True))
    elif isinstance(pattern, ast.MatchClass) and isinstance(held, Instance) and held.cls and held.cls.is_record:
        named = (
            *zip(held.cls.fields, pattern.patterns, strict=False),
            *zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True),
        )
        inner = [(part, run.interpreter.load(run, held, name, pattern.cls)) for name, part in named]
    else:
        inner = [(part, UNKNOWN) for part in ast.iter_child_nodes(pattern) if isinstance(part, ast.pattern)]
    for part, member in inner:
        bind(run, part, member)
    if isinstance(pattern, (ast.MatchAs, ast.MatchStar)) and pattern.name:
        run.bind(pattern.name, Seq((value,), False) if isinstance(pattern, ast.MatchStar) else value)
    elif isinstance(pattern, ast.MatchMapping) and pattern.rest:
        run.bind(pattern.rest, UNKNOWN)
