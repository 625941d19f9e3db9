"""What the tree of one definition shows by itself. It depends on no other file, so it is kept with the tree."""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from functools import cached_property

from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import DEFINITIONS, FUNCTIONS, FunctionNode

_MOVES = frozenset({"to", "cuda", "cpu"})
_DEVICE_QUESTIONS = frozenset({"device", "type", "is_cuda", "is_cpu", "is_mps", "is_available", "device_count"})
_GROWS = frozenset({"append", "extend", "update", "insert", "pop", "setdefault", "add"})
_CONTAINERS = ("list", "dict", "set", "deque", "defaultdict", "OrderedDict")
_STORES = _GROWS - {"add"} | {"setattr", "register_buffer", "register_parameter", "register_module", "add_module"}
_LEAVES_IN_PLACE = frozenset({"train", "eval", "parameters", "zero_grad", "state_dict", "load_state_dict"})


class FunctionOutline:
    def __init__(self, file: ParsedFile, node: FunctionNode) -> None:
        self._file, self._node = file, node
        arguments = node.args
        self.positional = [*arguments.posonlyargs, *arguments.args]
        self.named = [*self.positional, *arguments.kwonlyargs]
        self.names = {parameter.arg for parameter in self.named}
        last_first = [parameter.arg for parameter in reversed(self.positional)]
        self.defaults = dict(zip(last_first, reversed(arguments.defaults), strict=False))
        self.defaults.update((a.arg, d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if d)
        self._body: list[ast.stmt] = node.body if isinstance(node.body, list) else [ast.Return(node.body)]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return syntax.nodes(self._body)

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self._nodes if type(node) is ast.Call]

    @cached_property
    def called(self) -> frozenset[str]:
        """The last names of what it calls."""
        return frozenset(map(syntax.last_name, self.calls))

    @cached_property
    def tested_for_tensors(self) -> frozenset[str]:
        """The variables of which it asks whether they are tensors."""
        tests = (call for call in self.calls if call.args and syntax.last_name(call) in ("is_tensor", "isinstance"))
        return frozenset(
            getattr(call.args[0], "id", "")
            for call in tests
            if not {"Tensor", "is_tensor"}.isdisjoint(map(syntax.last_name, syntax.nodes([call])))
        )

    @cached_property
    def own_calls(self) -> frozenset[str]:
        """The methods of `self` that it calls."""
        called = (call.func for call in self.calls)
        return frozenset(each.attr for each in called if isinstance(each, ast.Attribute) and syntax.on_self(each))

    @cached_property
    def attributes(self) -> frozenset[str]:
        return frozenset(node.attr for node in self._nodes if type(node) is ast.Attribute)

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset(node.id for node in self._nodes if type(node) is ast.Name)

    @cached_property
    def moves(self) -> bool:
        return not _MOVES.isdisjoint(self.called)

    @cached_property
    def used_as_devices(self) -> frozenset[str]:
        """The variables that it passes as `device=`, or moves something to."""
        given: list[ast.expr | None] = [
            each.value for call in self.calls for each in call.keywords if each.arg == "device"
        ]
        given += [syntax.argument(call, 0) for call in self.calls if syntax.last_name(call) in ("to", "cuda")]
        return frozenset(each.id for each in given if isinstance(each, ast.Name))

    @cached_property
    def changes_arguments(self) -> bool:
        stored = (target for statement in self._statements for target in syntax.targets(statement))
        if any(not isinstance(target, ast.Name) for target in stored):
            return True
        return self.moves or not _STORES.isdisjoint(self.called)

    def keeps_filling(self, parameter: str) -> bool:
        """Tell whether a parameter's default is an empty container that each call may add to."""
        default = self.defaults.get(parameter)
        if isinstance(default, ast.Call):
            return syntax.last_name(default) in _CONTAINERS and self.changes_arguments
        is_empty = (isinstance(default, ast.List) and not default.elts) or (
            isinstance(default, ast.Dict) and not default.keys
        )
        return is_empty and self.changes_arguments

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        return syntax.statements(self._body, deep=True)

    @cached_property
    def length(self) -> int:
        """Count the function's statements. One inside a loop is followed twice, and counts so."""
        loops = (s for s in self._statements if isinstance(s, (ast.For, ast.While)))
        return len(self._statements) + sum(len(syntax.statements(loop.body)) for loop in loops)

    @cached_property
    def asks_for_devices(self) -> bool:
        return not _DEVICE_QUESTIONS.isdisjoint(self.attributes)

    @cached_property
    def uses_torch(self) -> bool:
        """Tell whether it moves something, or calls into torch."""
        names = self._file.torch_names
        return self.moves or any(syntax.first_name(call.func) in names for call in self.calls)

    @cached_property
    def outer_names(self) -> frozenset[str]:
        """List the names that the function declares `global` or `nonlocal`."""
        declarations = (s for s in self._statements if isinstance(s, (ast.Global, ast.Nonlocal)))
        return frozenset(name for declaration in declarations for name in declaration.names)

    @cached_property
    def returns(self) -> bool:
        """Tell whether its result may be other than None."""
        return any(isinstance(s, ast.Return) and s.value for s in syntax.statements(self._body))

    @cached_property
    def is_generator(self) -> bool:
        if not self._file.may_mention("yield", self._node):
            return False
        inner = {id(n) for s in self._statements if isinstance(s, DEFINITIONS) for n in syntax.nodes([s])}
        return any(isinstance(node, (ast.Yield, ast.YieldFrom)) and id(node) not in inner for node in self._nodes)

    @cached_property
    def is_stub(self) -> bool:
        """Tell whether its body says nothing, as that of an abstract method or a protocol."""
        return all(
            isinstance(s, (ast.Pass, ast.Raise)) or (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
            for s in self._body
        )

    @cached_property
    def only_returns(self) -> bool:
        """Tell whether it does nothing but work out a result from the attributes of `self`."""
        acts = any(isinstance(s, ast.Expr) and not isinstance(s.value, ast.Constant) for s in self._statements)
        stored = (target for statement in self._statements for target in syntax.targets(statement))
        delegates = any(
            isinstance(call.func, ast.Attribute) and syntax.on_self(call.func) and call.func.attr != "_replace"
            for call in self.calls
        )
        return self.returns and not acts and not delegates and all(isinstance(target, ast.Name) for target in stored)

    @cached_property
    def only_sets_weights(self) -> bool:
        """Tell whether it takes and gives nothing, and writes `.data` or uses `nn.init`, as is done before a move."""
        return len(self.named) == 1 and not self.returns and not self.attributes.isdisjoint(("data", "init"))

    @cached_property
    def may_leave_device(self) -> bool:
        """Tell whether it may take a tensor to the host."""
        words = ("cpu", "numpy", "tolist")
        return any(self._file.may_mention(word, self._node) for word in words) and not self.called.isdisjoint(words)

    @cached_property
    def only_calls_super(self) -> bool:
        """Tell whether it does nothing but call the method that it overrides."""
        name = getattr(self._node, "name", "")
        return self.called == {"super", name} and len(self.calls) == 2 and not self.attributes - {name}

    @cached_property
    def grown(self) -> frozenset[str]:
        """The attributes of `self` that it grows or moves in place, or whose members it moves."""
        changed = [syntax.receiver(call) for call in self.calls if syntax.last_name(call) in _GROWS | {"to", "cuda"}]
        for loop in (statement for statement in self._statements if isinstance(statement, ast.For)):
            if any(syntax.last_name(n) in ("to", "cuda") for n in syntax.nodes(loop.body) if isinstance(n, ast.Call)):
                changed += [node for node in syntax.nodes([loop.iter]) if isinstance(node, ast.Attribute)]
        for position, node in enumerate(changed):
            while isinstance(node, ast.Subscript):
                node = changed[position] = node.value
        return frozenset(node.attr for node in changed if isinstance(node, ast.Attribute) and syntax.on_self(node))

    def fallback_for(self, parameter: str) -> ast.expr | None:
        """Find what the body puts in the place of a parameter that is None."""
        for statement in self._statements:
            if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "id", None) == parameter:
                value = statement.value
                choices = [value.body, value.orelse] if isinstance(value, ast.IfExp) else [value]
                choices = value.values if isinstance(value, ast.BoolOp) else choices
                return next((each for each in choices if getattr(each, "id", None) != parameter), None)
        return None

    @cached_property
    def is_abstract(self) -> bool:
        """Tell whether it only stands in for its overrides: it has no body, and cannot be called."""
        marked = "abstractmethod" in map(syntax.last_name, getattr(self._node, "decorator_list", ()))
        return self.is_stub and (marked or isinstance(self._body[-1], ast.Raise))

    @cached_property
    def devices_compared(self) -> frozenset[str]:
        """The attributes whose `.device` it compares with something."""
        sides = (side for n in self._nodes if isinstance(n, ast.Compare) for side in (n.left, *n.comparators))
        return frozenset(
            syntax.last_name(s.value) for s in sides if isinstance(s, ast.Attribute) and s.attr == "device"
        )

    @cached_property
    def assigned(self) -> frozenset[str]:
        """The attributes that it assigns."""
        return frozenset(n.attr for n in self._nodes if type(n) is ast.Attribute and isinstance(n.ctx, ast.Store))

    @cached_property
    def handed_on(self) -> frozenset[str]:
        """The attributes that it puts to any use but calling them, or training the module that they hold."""
        spared = {id(call.func) for call in self.calls}
        spared |= {id(syntax.receiver(call)) for call in self.calls if syntax.last_name(call) in _LEAVES_IN_PLACE}
        return frozenset(n.attr for n in self._nodes if type(n) is ast.Attribute and id(n) not in spared)


class ClassOutline:
    def __init__(self, file: ParsedFile, node: ast.ClassDef) -> None:
        self._file, self._node = file, node
        self.members: dict[str, ast.stmt] = {}
        for statement in syntax.statements(node.body):
            if isinstance(statement, ast.FunctionDef) and any(
                isinstance(decorator, ast.Attribute) and decorator.attr in ("setter", "deleter")
                for decorator in statement.decorator_list
            ):
                self.members[f"{statement.name}.{syntax.last_name(statement.decorator_list[0])}"] = statement
            else:
                self.members.update((name, statement) for name, _ in syntax.bound_by(statement))

    def later_methods(self, mentioning: str = "") -> list[FunctionOutline]:
        """List the class's methods other than the constructor. Those that cannot hold a word may be left out."""
        return self._later_methods.get(mentioning, [])

    @cached_property
    def _later_methods(self) -> dict[str, list[FunctionOutline]]:
        """Index the methods that run after construction by each word in their text, and all under the empty word."""
        found: dict[str, list[FunctionOutline]] = {}
        for name, member in self.members.items():
            if name != "__init__" and isinstance(member, FUNCTIONS):
                for word in {"", *self._file.words(member)}:
                    found.setdefault(word, []).append(of_function(self._file, member))
        return found

    @cached_property
    def stores(self) -> dict[str, set[str]]:
        """The methods that assign each attribute of `self`, or an item of it. Those under "*" may assign any."""
        found: dict[str, set[str]] = {}
        for name, member in self.members.items():
            for statement in syntax.statements(getattr(member, "body", ()), deep=True):
                for target in syntax.targets(statement):
                    while isinstance(target, ast.Subscript):
                        target = target.value
                    if isinstance(target, ast.Attribute) and syntax.on_self(target):
                        found.setdefault(target.attr, set()).add(name)
            if name != "__init__" and isinstance(member, FUNCTIONS) and self._sets_any(member):
                found.setdefault("*", set()).add(name)
        return found

    @cached_property
    def stored_parameters(self) -> dict[str, ast.expr]:
        """The attributes that the constructor assigns once, from a parameter as it came, with its annotation."""
        init = self.members.get("__init__")
        if not isinstance(init, FUNCTIONS):
            return {}
        stores = Counter(ast.unparse(each) for s in syntax.statements(init.body) for each in syntax.targets(s))
        written = {each.arg: each.annotation for each in of_function(self._file, init).named if not stores[each.arg]}
        found = {}
        for statement in (each for each in init.body if isinstance(each, ast.Assign)):
            sides = (getattr(each, "elts", [each]) for each in (statement.targets[0], statement.value))
            for target, value in zip(*sides, strict=False):
                is_field = isinstance(target, ast.Attribute) and syntax.on_self(target)
                annotation = written.get(value.id) if isinstance(value, ast.Name) else None
                is_whole = hasattr(statement.targets[0], "elts") == hasattr(statement.value, "elts")
                if is_field and annotation and is_whole and stores[ast.unparse(target)] == 1:
                    found[target.attr] = annotation
        return found

    def _sets_any(self, method: FunctionNode) -> bool:
        file, outline = self._file, of_function(self._file, method)
        if file.may_mention("setattr", method) and "setattr" in outline.called:
            return True
        return file.may_mention("__dict__", method) and "__dict__" in outline.attributes

    @cached_property
    def shared(self) -> frozenset[str]:
        """The attributes that its constructor hands to something that it calls by name, which may refill them."""
        init = self.members.get("__init__")
        calls = of_function(self._file, init).calls if isinstance(init, FUNCTIONS) else []
        built = (call for call in calls if isinstance(call.func, ast.Name) and call.func.id not in vars(builtins))
        given = (value for call in built for value in (*call.args, *(keyword.value for keyword in call.keywords)))
        return frozenset(value.attr for value in given if isinstance(value, ast.Attribute) and syntax.on_self(value))


def of_function(file: ParsedFile, node: FunctionNode) -> FunctionOutline:
    outline = file.outlines.get(node) or file.outlines.setdefault(node, FunctionOutline(file, node))
    assert isinstance(outline, FunctionOutline)
    return outline


def of_class(file: ParsedFile, node: ast.ClassDef) -> ClassOutline:
    outline = file.outlines.get(node) or file.outlines.setdefault(node, ClassOutline(file, node))
    assert isinstance(outline, ClassOutline)
    return outline
