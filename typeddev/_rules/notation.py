"""The text form of a rule, one overload to a line:

    torch.add(input: cpu-scalar, other: cpu-scalar, *, alpha?: float, out?: same) -> tensor broadcast; measured

`?` marks a default, `[]` a sequence of tensors, and a leading `*` a variadic parameter. A result is a kind, then its
place unless that is the common device (`@cpu`, `@default`, or `@` and a parameter), then its rank if known.
"""

from __future__ import annotations

from typeddev._rules.model import Kind, Layer, Overload, Param, RankRule, Result, ResultPlace, Role, Takes

TENSOR_ROLES = frozenset({Role.SAME, Role.CPU_SCALAR, Role.ANY_SCALAR, Role.INDEX, Role.CPU, Role.FREE})

# One word gives both the role and the values that fit.
_WORDS: dict[str, tuple[Role, Takes]] = {
    **{role.value: (role, Takes.TENSOR) for role in TENSOR_ROLES},
    **{takes.value: (Role.NUMBER, takes) for takes in (Takes.INT, Takes.INTS, Takes.FLOAT, Takes.FLOATS)},
    **{takes.value: (Role.OTHER, takes) for takes in (Takes.BOOL, Takes.STR, Takes.DTYPE)},
    **{role.value: (role, Takes.ANY) for role in (Role.NUMBER, Role.DEVICE, Role.GENERATOR, Role.OTHER)},
}
_SPELLINGS = {meaning: word for word, meaning in _WORDS.items()}
_SWITCHES = {word: word.replace("-", "_") for word in ("in-place", "waits", "one-scalar", "all-scalars", "measured")}
_SETTINGS = {"raises": "error", "waits-without": "waits_without", "leader": "leader"}
_LAYER_LISTS = ("init", "tensors", "switches", "holds")


def parse_overload(line: str) -> Overload:
    """Read one line. A property has no parentheses, and only the receiver for a parameter."""
    signature, _, notes = line.partition("; ")
    head, _, results = signature.partition(" -> ")
    params = _parse_params(head.partition("(")[2][:-1] if "(" in head else "self: same")
    overload = Overload(params, tuple(map(_parse_result, results.split(", "))))
    for note in notes.split():
        key, _, value = note.partition("=")
        if note != "derived":
            change = {_SETTINGS[key]: value} if value else {_SWITCHES[key]: True}
            overload = overload._replace(**change)
    return overload


def format_overload(name: str, overload: Overload, is_property: bool = False) -> str:
    notes = [word for word, field in _SWITCHES.items() if getattr(overload, field)]
    notes += [] if overload.measured else ["derived"]
    for word, field in _SETTINGS.items():
        if getattr(overload, field) != Overload._field_defaults[field]:
            notes.insert(-1, f"{word}={getattr(overload, field)}")
    params = "" if is_property else f"({_format_params(overload.params)})"
    return f"{name}{params} -> {', '.join(map(_format_result, overload.results))}; {' '.join(notes)}"


def parse_layer(line: str) -> Layer:
    """Read `Linear | init in_features ... | tensors weight bias | has-tensors | forward(input: same) -> ...`."""
    name, *fields = line.split(" | ")
    forward = parse_overload(fields.pop()) if fields and fields[-1].startswith("forward(") else None
    lists = {key: tuple(values) for key, *values in map(str.split, fields)}
    init, tensors, switches, holds = (lists.get(key, ()) for key in _LAYER_LISTS)
    return Layer(name, init, forward, "has-tensors" in lists, switches, holds, tensors)


def format_layer(layer: Layer) -> str:
    fields = [layer.name, *(" ".join([key, *getattr(layer, key)]) for key in _LAYER_LISTS if getattr(layer, key))]
    fields += ["has-tensors"] if layer.has_tensors else []
    fields += [format_overload("forward", layer.forward)] if layer.forward else []
    return " | ".join(fields)


def _parse_params(text: str) -> tuple[Param, ...]:
    params = []
    keyword_only = False
    for entry in filter(None, text.split(", ")):
        name, _, words = entry.partition(": ")
        if entry != "*":
            word, _, flag = words.partition(" ")
            role, takes = _WORDS[word.removesuffix("[]")]
            shape = word.endswith("[]"), name.endswith("?"), keyword_only, name.startswith("*")
            params.append(Param(name.strip("*?"), role, *shape, takes, flag == "pulls"))
        keyword_only |= name.startswith("*")
    return tuple(params)


def _format_params(params: tuple[Param, ...]) -> str:
    entries: list[str] = []
    for param in params:
        if param.keyword_only and not any(entry.startswith("*") for entry in entries):
            entries.append("*")
        name = "*" * param.variadic + param.name + "?" * param.optional
        entries.append(f"{name}: {_SPELLINGS[param.role, param.takes]}{'[]' * param.many}{' pulls' * param.pulls}")
    return ", ".join(entries)


def _parse_result(text: str) -> Result:
    name, _, words = text.rpartition(": ")
    kind, *details = words.split()
    result = Result(Kind(kind), name=name)
    for word in details:
        if word in ("@cpu", "@default"):
            result = result._replace(place=ResultPlace(word[1:]))
        elif word.startswith("@"):
            result = result._replace(place=ResultPlace.ARGUMENT, follows=word[1:])
        elif word == "never-scalar":
            result = result._replace(never_scalar=True)
        else:
            result = result._replace(rank=RankRule(word))
    return result


def _format_result(result: Result) -> str:
    words = [f"{result.name}:"] if result.name else []
    words.append(result.kind)
    words += [] if result.place is ResultPlace.COMMON else [f"@{result.follows or result.place}"]
    words += [] if result.rank is RankRule.UNKNOWN else [result.rank]
    words += ["never-scalar"] if result.never_scalar else []
    return " ".join(words)
