"""TorchScript and exported graphs, read into one simple form."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from typeddev._runtime.base.errors import GENERATED

_LIBRARIES = tuple(
    f"{folder}/" for folder in (Path(torch.__file__).parent.as_posix(), Path(__file__).parents[2].as_posix())
)
TRACED_FRAME = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'File "(.+)", line (\d+)')
_NODE_COMMENT = re.compile(r"# (.+):(\d+):\d+$", re.MULTILINE)


@dataclass
class Step:
    """One operation. Its inputs and outputs are only those that hold tensors."""

    operation: str
    inputs: list[Hashable] = field(default_factory=list)
    outputs: list[Hashable] = field(default_factory=list)
    named: torch.device | None = None  # a device among its arguments
    constant: torch.Tensor | None = None  # the tensor that it stands for
    scalar: bool = False  # its result is known to be 0-dim
    place: tuple[str, int] | None = None


def read(graph: Any) -> list[list[Step]]:
    """The steps of each graph in a program, each ending in one named "output"."""
    if isinstance(graph, torch.export.ExportedProgram):
        lifted = graph.graph_signature.inputs_to_lifted_tensor_constants
        return _fx_graphs(graph.graph_module, {name: graph.constants[target] for name, target in lifted.items()})
    if isinstance(graph, torch.fx.GraphModule):
        return _fx_graphs(graph, {})
    if isinstance(graph, torch.fx.Graph):
        return [list(_fx_steps(graph, {}))]
    if isinstance(graph, torch.jit.ScriptModule):
        compiled: Any = graph._c
        return [_script_steps(compiled._get_method(name).inlined_graph) for name in compiled._method_names()]
    if isinstance(graph, torch._C.ScriptFunction | torch._C.ScriptMethod | torch._C.Graph):
        return [_script_steps(getattr(graph, "inlined_graph", graph))]
    raise TypeError(
        "td.baked_devices() takes the result of torch.export.export, torch.jit.trace or torch.jit.script, "
        f'not "{type(graph).__name__}"'
    )


def script_nodes(block: Any) -> Iterator[Any]:
    """Each node, after those in its branches."""
    for node in block.nodes():
        for inner in node.blocks():
            yield from script_nodes(inner)
        yield node


def _script_steps(graph: Any) -> list[Step]:
    steps = [Step("input", outputs=_holding_tensors(graph.inputs()))]
    for node in script_nodes(graph):
        kind, outputs = node.kind(), _holding_tensors(node.outputs())
        if not outputs:
            continue
        returned = [value for block in node.blocks() for value in block.outputs()]
        step = Step(kind.partition("::")[2], _holding_tensors([*node.inputs(), *returned]), outputs)
        if kind == "prim::Constant":
            value = node.output().toIValue()
            step.constant = value if isinstance(value, torch.Tensor) else torch.empty((), device="cpu")
        elif kind == "prim::GetAttr":
            step.operation = "input"
        elif kind in ("aten::cuda", "aten::cpu"):
            step.named = torch.device(step.operation)
        else:
            step.named = next(filter(None, map(_script_device, node.inputs())), None)
        if step.named is not None:
            result = next(node.outputs()).type()
            step.scalar = isinstance(result, torch._C.TensorType) and result.dim() == 0
        frames = TRACED_FRAME.findall(node.sourceRange())
        step.place = _users_frame(frames or (_NODE_COMMENT.findall(str(node))[:1] if not returned else []))
        steps.append(step)
    return [*steps, Step("output", _holding_tensors(graph.outputs()))]


def _holding_tensors(values: Any) -> list[Hashable]:
    return [value.unique() for value in values if "Tensor" in value.type().annotation_str]


def _script_device(value: Any) -> torch.device | None:
    if value.node().kind() == "aten::device":
        parts = [part.toIValue() for part in value.node().inputs()]
        return None if None in parts else torch.device(*parts)
    found = value.toIValue() if value.type().kind() == "DeviceObjType" else None
    return found if isinstance(found, torch.device) else None


def _fx_graphs(root: torch.fx.GraphModule, constants: dict[str, Any]) -> list[list[Step]]:
    modules = [module for module in root.modules() if isinstance(module, torch.fx.GraphModule)]
    return [list(_fx_steps(module.graph, constants if module is root else {})) for module in modules]


def _fx_steps(graph: torch.fx.Graph, constants: dict[str, Any]) -> Iterator[Step]:
    for node in graph.nodes:
        name = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
        step = Step("output" if node.op == "output" else name, list(node.all_input_nodes), [node])
        value = node.meta.get("val")
        if node.op in ("placeholder", "get_attr"):
            step.operation, step.constant = "input", constants.get(node.name, _plain_attribute(graph, node))
        elif name.startswith("_assert") or ("val" in node.meta and not any(map(torch.is_tensor, tree_leaves(value)))):
            continue
        arguments = tree_leaves((node.args, node.kwargs))
        if node.op != "output":
            step.named = next((argument for argument in arguments if isinstance(argument, torch.device)), None)
        step.scalar = isinstance(value, torch.Tensor) and value.ndim == 0
        step.place = _users_frame(_PYTHON_FRAME.findall(node.meta.get("stack_trace") or "")[::-1])
        yield step


def _plain_attribute(graph: torch.fx.Graph, node: torch.fx.Node) -> torch.Tensor | None:
    if node.op != "get_attr" or graph.owning_module is None:
        return None
    owner, _, name = str(node.target).rpartition(".")
    value = vars(graph.owning_module.get_submodule(owner)).get(name)
    return value if isinstance(value, torch.Tensor) else None


def _users_frame(innermost_first: list[tuple[str, str]]) -> tuple[str, int] | None:
    for file, line in innermost_first:
        # The graph may have been recorded on another machine, with torch in another folder.
        path = file.replace("\\", "/")
        if not path.startswith((*_LIBRARIES, GENERATED)) and not re.search(r"-packages/(torch|typeddev)/", path):
            return file, int(line)
    return (innermost_first[0][0], int(innermost_first[0][1])) if innermost_first else None
