"""The stub of `typeddev.strict.nn`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import torch

from tools.stubs import declared, template
from tools.stubs.matching import TENSOR, match
from tools.stubs.placing import FUNCTION, LAYER, OTHER, OWN, place
from tools.stubs.signature import Parameter, Passing, Signature, define
from typeddev._rules import table
from typeddev._rules.model import Layer

_LAYER = re.compile(r"\btorch\.nn\.([A-Z]\w+)|\bModule\b")


def layers_stub() -> list[str]:
    by_hand = template.defined(template.read("layers").splitlines())
    rules = (table.layer(name) for name in sorted(table.layer_names()) if name not in by_hand)
    layers = {rule.name: rule for rule in rules if rule and rule.forward and hasattr(torch.nn, rule.name)}
    lines = [line for rule in layers.values() for line in _layer(rule)]
    return template.fill("layers", layers=lines)


def _layer(rule: Layer) -> Iterator[str]:
    assert rule.forward is not None
    cls = getattr(torch.nn, rule.name)
    constructors = [_constructor(signature) for signature in declared.method_signatures(cls, "__init__")]
    # Beside the real one, the recurrent layers declare an overload that takes anything, and so no device.
    constructors = [signature for signature in constructors if signature.get("device")] or constructors
    matched = match([_without_self(s) for s in declared.method_signatures(cls, "forward")], [rule.forward])
    # Whatever device the input is on, a layer that holds no tensor follows it.
    following = [_with_self(_renamed(signature)) for each in matched for signature in place(each, FUNCTION)]
    holding = [_with_self(signature) for each in matched for signature in place(each, LAYER)]

    if not any(f"[{OWN}]" in str(signature) for signature in constructors):
        device, members, calls = "Any", [], following
    elif any(signature.get("device") for signature in constructors) or rule.has_tensors:
        device, members, calls = OWN, [*_tensors(cls, rule), *define("__init__", constructors)], holding
    else:
        # Such as a loss with optional class weights. Built without them, it has None for its device.
        bare = f"{rule.name}[None]"
        empty = [_holding_nothing(signature).annotating("self", bare) for signature in constructors]
        device, members = OWN, [*_tensors(cls, rule), *define("__init__", [*empty, *constructors])]
        calls = [*(signature.annotating("self", bare) for signature in following), *holding]
    yield f"class {rule.name}(Module[{device}], torch.nn.{rule.name}):"
    # `Module` gives a call the signature of `forward`, but a ParamSpec cannot carry overloads.
    members += define("__call__", calls) if len(calls) > 1 else []
    yield from template.indented([*members, *define("forward", calls), *_makers(cls)])


def _makers(cls: type) -> Iterator[str]:
    """The methods of the class itself that make a layer or a tensor."""
    if hasattr(cls, "from_pretrained"):
        (signature,) = declared.method_signatures(cls, "from_pretrained")
        yield "@classmethod"
        signature = _constructor(_without_self(signature)).annotating("embeddings", f"Tensor[{OTHER}]")
        yield from define("from_pretrained", [_with_self(signature.returning(f"{cls.__name__}[{OTHER}]"), "cls")])
    if hasattr(cls, "generate_square_subsequent_mask"):
        (signature,) = declared.method_signatures(cls, "generate_square_subsequent_mask")
        yield "@staticmethod"
        yield from define(
            "generate_square_subsequent_mask", [_renamed(_constructor(signature).returning(f"Tensor[{OWN}]"))]
        )


def _constructor(signature: Signature) -> Signature:
    parameters = (replace(p, annotation=_constructor_type(p)) for p in signature.parameters)
    signature = Signature(tuple(parameters), "None")
    return signature.requiring("device", f"Device[{OWN}]", by_keyword=True)


def _constructor_type(parameter: Parameter) -> str:
    if not parameter.annotation and parameter.name != "self":
        by_default = "bool" if parameter.default in ("True", "False") else "Any"
        return "torch.dtype | None" if parameter.name == "dtype" else by_default
    if "Callable" in parameter.annotation:  # an activation, which may well be one of torch's own functions
        return re.sub(r"Callable\[\[[^\]]*\], \w+\]", "Callable[..., torch.Tensor]", parameter.annotation)
    return _LAYER.sub(_typed_layer, TENSOR.sub(f"Tensor[{OWN}]", parameter.annotation))


def _typed_layer(found: re.Match[str]) -> str:
    rule = table.layer(found[1]) if found[1] else None
    return f"{found[1] or 'Module'}[{OWN}]" if rule is None or rule.forward else found[0]


def _holding_nothing(signature: Signature) -> Signature:
    for parameter in signature.parameters:
        if f"[{OWN}]" in parameter.annotation:
            signature = signature.annotating(parameter.name, "None")
    return signature


def _tensors(cls: type, rule: Layer) -> Iterator[str]:
    source = declared.layer_source(cls)
    for name in filter(source.__contains__, rule.tensors):  # the rest are made up as the layer is built
        is_buffer = re.search(rf'register_buffer\(\s*"{name}"', source)
        is_optional = is_buffer or re.search(rf"^    {name}: .*(None|Optional)", source, re.MULTILINE)
        tensor = f"{'Tensor' if is_buffer else 'Parameter'}[{OWN}]{' | None' if is_optional else ''}"
        # To ty, what torch's `__init__` assigns would outrank a plain attribute.
        yield from ("@property", f"def {name}(self) -> {tensor}: ...")
        yield from (f"@{name}.setter", f"def {name}(self, value: {tensor}) -> None: ...")


def _without_self(signature: Signature) -> Signature:
    return replace(signature, parameters=signature.parameters[1:])


def _with_self(signature: Signature, name: str = "self") -> Signature:
    first = min([Passing.EITHER, *(parameter.passing for parameter in signature.parameters)])
    return replace(signature, parameters=(Parameter(name, "", passing=first), *signature.parameters))


def _renamed(signature: Signature) -> Signature:
    """Free the signature's variable from the class's."""
    own, other = f"[{OWN}]", f"[{OTHER}]"
    parameters = (replace(p, annotation=p.annotation.replace(own, other)) for p in signature.parameters)
    return Signature(tuple(parameters), signature.returns.replace(own, other))
