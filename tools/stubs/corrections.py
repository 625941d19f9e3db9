"""Where torch's stubs name a parameter that its argument parser does not take."""

from __future__ import annotations

from dataclasses import replace

from tools.stubs.signature import Passing, Signature
from tools.stubs.spelling import split, union

_RENAMED = {
    "Tensor.requires_grad_": {"mode": "requires_grad"},
    "torch.hsmm": {"input": "mat1"},
    "torch.nn.functional.one_hot": {"tensor": "input"},
}
# The parser calls it `from`, which Python cannot write.
_UNSPEAKABLE = "from_"


def corrected(operation: str, signature: Signature) -> Signature:
    is_method = operation.startswith("Tensor.")
    names = _RENAMED.get(operation, {})
    # In a function, only a number is `self` to the parser.
    if not is_method and (receiver := signature.get("self")) and receiver.annotation == "Tensor":
        names = {**names, "self": "input"}
    parameters = [replace(p, name=names.get(p.name, p.name)) for p in signature.parameters]
    if is_method:
        parameters = [parameter for parameter in parameters if parameter.name != "out"]
    signature = replace(signature, parameters=tuple(parameters))
    if (out := signature.get("out")) and signature.returns.startswith(("tuple[", "torch.return_types.")):
        signature = signature.annotating("out", union(*(each for each in split(out.annotation) if each != "Tensor")))
    return _positional_through(signature, _UNSPEAKABLE)


def _positional_through(signature: Signature, name: str) -> Signature:
    count = next((place + 1 for place, parameter in enumerate(signature.parameters) if parameter.name == name), 0)
    positional = (replace(parameter, passing=Passing.POSITIONAL) for parameter in signature.parameters[:count])
    return replace(signature, parameters=(*positional, *signature.parameters[count:]))
