"""Clashes that only some callers can reach, in code that does not show that there are any."""

from __future__ import annotations

import ast
from itertools import pairwise

from typeddev._checker.domain import lattice
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.source import ancestors, syntax
from typeddev._checker.source.ancestors import Chain
from typeddev._checker.verdicts.judge import Side

_CONVERSIONS = ("tensor", "as_tensor", "from_numpy")


def may_avoid(obligation: Obligation, on_cpu: Side) -> bool:
    """Tell whether a tensor is on the CPU only for some callers.

    It is so if a helper makes it in place of an argument that is no tensor, or if it is a plain attribute's first
    value, which another branch of the same method replaces.
    """
    sites = [*((call.file, call.node) for call in obligation.calls), (obligation.file, obligation.node)]
    chains = [chain for file, node in sites if (chain := ancestors.chain(file.tree, node))]
    origin = on_cpu.alternative.origin
    if origin is None or not chains:
        return False
    if origin.plain_attribute:
        return any(_is_assigned_in_the_other_branch(origin.plain_attribute, chain) for chain in chains)
    if syntax.last_name(origin.node) not in _CONVERSIONS:
        return False
    made = ancestors.chain(origin.file.tree, origin.node)
    is_in_helper = bool(made) and ancestors.scope(made) not in map(ancestors.scope, chains)
    return is_in_helper and any(each.evidence and not each.parent for each in lattice.inferred(on_cpu.tensor.device))


def _is_assigned_in_the_other_branch(attribute: str, use: Chain) -> bool:
    for parent, child in pairwise(use):
        if isinstance(parent, ast.If) and isinstance(child, ast.stmt):
            other = syntax.statements(parent.orelse if child in parent.body else parent.body)
            stored = (each for statement in other for each in syntax.targets(statement))
            if any(isinstance(each, ast.Attribute) and each.attr == attribute for each in stored):
                return True
    return False
