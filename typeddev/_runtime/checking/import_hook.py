"""`td.install_import_hook`: checking whole packages without decorators."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections.abc import Iterable, Sequence
from importlib import machinery, util
from types import CellType, CodeType, ModuleType
from typing import Any, Self

from typeddev import __version__
from typeddev._runtime.base.errors import mode
from typeddev._runtime.checking.child_processes import Call, start_children_with
from typeddev._runtime.checking.decorator import instrument, instrument_members, within_descriptor

_DECORATOR = "__typeddev_instrument__"
_TYPE_CHECKERS = ("jaxtyped", "beartype", "typechecked")
_EVER_NAMED: set[str] = set()  # top-level packages. What a hook has checked stays checked after it is uninstalled


def install_import_hook(packages: str | Iterable[str]) -> ImportHook:
    """Apply `@td.checked` to all that these packages and their submodules define, as they are imported.

    Use the result as a context manager, or call its `uninstall()`, to stop at some point.
    """
    names = (
        [packages] if isinstance(packages, str) else list(packages) if isinstance(packages, Iterable) else [packages]
    )
    for name in names:
        if not (isinstance(name, str) and all(part.isidentifier() for part in name.split("."))):
            raise ValueError(
                f'{name!r} is not the name of a package. Write td.install_import_hook(["one", "other.sub"])'
            )
    hook = ImportHook(names)
    if mode() == "off":
        return hook
    late = [name for name in names if name in sys.modules and not _can_still_be_checked(sys.modules[name])]
    if late:
        listed = ", ".join(f'"{name}"' for name in late)
        raise RuntimeError(f"Too late to check {listed}: already imported. Install the hook before the first import")
    hook.install()
    return hook


def _can_still_be_checked(module: ModuleType) -> bool:
    """A package may install the hook in its own `__init__.py`, for the submodules that it then imports."""
    spec = getattr(module, "__spec__", None)
    return isinstance(spec, _Spec) or (hasattr(module, "__path__") and getattr(spec, "_initializing", False))


class ImportHook:
    def __init__(self, packages: list[str], inherited: dict[str, bool] | None = None) -> None:
        self._packages = packages
        self._inherited = inherited or {}  # whether the parent process checks each module that it has imported
        self._active = False
        hook = self

        class PathFinder:
            """jaxtyping's and typeguard's hooks go round every other, to the first finder with this name."""

            @staticmethod
            def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> Any:
                return hook._adopt(machinery.PathFinder.find_spec(name, path, target))

        self._path_finder: Any = PathFinder

    def install(self) -> None:
        self._active = True
        _EVER_NAMED.update(name.partition(".")[0] for name in (*self._packages, *self._inherited))
        start_children_with(_hook_for_child)
        if machinery.PathFinder in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(machinery.PathFinder), self._path_finder)
        sys.meta_path.insert(0, self)

    def uninstall(self) -> None:
        """Leave later imports alone. What has been imported stays checked."""
        self._active = False
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in (self, self._path_finder)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.uninstall()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> Any:
        if self._covers(name):
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                    return self._adopt(spec)
        return None

    def _covers(self, name: str) -> bool:
        return self._active and self._inherited.get(name, _is_within(name, self._packages))

    def _adopt(self, spec: machinery.ModuleSpec | None) -> machinery.ModuleSpec | None:
        if type(spec) is machinery.ModuleSpec and self._covers(spec.name):
            spec.__class__ = _Spec
            spec.loader = spec.loader
        return spec


def _is_within(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def _hook_for_child() -> Call | None:
    """A spawned process imports everything anew. It checks what a forked one would."""
    hooks = [finder for finder in sys.meta_path if isinstance(finder, ImportHook)]
    imported = {name: checked for hook in hooks for name, checked in hook._inherited.items()}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _EVER_NAMED:
            imported[name] = isinstance(getattr(module, "__spec__", None), _Spec)
    packages = [name for hook in hooks for name in hook._packages]
    return Call(_install_in_child, (packages, imported)) if packages or any(imported.values()) else None


def _install_in_child(packages: list[str], imported: dict[str, bool]) -> None:
    ImportHook(packages, imported).install()


class _Spec(machinery.ModuleSpec):
    """Keeps its module checked, even if a hook installed after ours then swaps the loader."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "loader" and type(value) is machinery.SourceFileLoader:
            value = _DecoratingLoader(value.name, value.path)
        elif name == "loader" and hasattr(value, "get_data") and type(value) not in (_DecoratingLoader, _AfterLoader):
            value = _AfterLoader(value)
        super().__setattr__(name, value)


class _DecoratingLoader(machinery.SourceFileLoader):
    def source_to_code(self, data: Any, path: Any, *_: Any, _optimize: int = -1) -> CodeType:  # type: ignore[override]
        return compile(decorated(ast.parse(data, path)), path, "exec", dont_inherit=True, optimize=_optimize)

    def get_data(self, path: str) -> bytes:
        return super().get_data(self._apart(path))

    def set_data(self, path: str, data: Any, *, _mode: int = 0o666) -> None:
        super().set_data(self._apart(path), data, _mode=_mode)

    def _apart(self, path: str) -> str:
        """Our bytecode has its own file, so checked and unchecked runs cannot leak into each other."""
        cached = path == util.cache_from_source(self.path)
        return f"{path.removesuffix('.pyc')}.typeddev-{__version__}.pyc" if cached else path


def decorated(tree: ast.Module) -> ast.Module:
    """The tree, changed in place so that each function and class is checked. Line numbers stay as they are."""
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names = [_name_of(decorator) for decorator in node.decorator_list]
            if "no_type_check" in names:
                continue
            # Above @dataclass. On a function, innermost, so that registries hold the checked function;
            # but above type checkers, as typeguard needs the bare function.
            position = 0 if isinstance(node, ast.ClassDef) else len(names)
            while position and names[position - 1] in _TYPE_CHECKERS:
                position -= 1
            place = node.decorator_list[0] if node.decorator_list else node
            line = {"lineno": place.lineno, "end_lineno": place.lineno, "col_offset": 0, "end_col_offset": 0}
            node.decorator_list.insert(position, ast.Name(_DECORATOR, ast.Load(), **line))
        pending.extend(child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    start = int(ast.get_docstring(tree, clean=False) is not None)
    start += sum(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body)
    tree.body.insert(start, ast.ImportFrom(instrument.__module__, [ast.alias("instrument", _DECORATOR)], 0))
    return ast.fix_missing_locations(tree)


def _name_of(decorator: ast.expr) -> str:
    decorator = decorator.func if isinstance(decorator, ast.Call) else decorator
    return str(getattr(decorator, "id", None) or getattr(decorator, "attr", ""))


class _AfterLoader:
    """Lets another hook's loader compile and run the module, then checks what the module has defined."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._loader)  # hooks test a loader's class before they take a module over

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        for name, value in list(vars(module).items()):
            if (inspect.isfunction(value) or isinstance(value, type)) and value.__module__ == module.__name__:
                setattr(module, name, _afterwards(value, None))


def _afterwards(target: Any, owner: type | None) -> Any:
    """Instrument a finished definition at the place among its decorators that `decorated` would choose."""
    if isinstance(target, type):
        instrument_members(target, functools.partial(_afterwards, owner=target))
        return target
    if not inspect.isfunction(target):
        return within_descriptor(target, functools.partial(_afterwards, owner=owner))
    inner = getattr(target, "__wrapped__", None)
    from_checker = any(name in target.__code__.co_filename for name in ("jaxtyping", "beartype"))
    if inner is None or (from_checker and any(held is inner for held in _functions_held_by(target))):
        return instrument(target, owner=owner)
    # A decorator of the user's, whose wrapper the other hook may have wrapped in turn.
    for layer in (target, *(_functions_held_by(target) if from_checker else ())):
        for cell in layer.__closure__ or ():
            if _content(cell) is inner:
                cell.cell_contents = _afterwards(inner, owner)
                return target
    return target


def _functions_held_by(function: Any) -> list[Any]:
    held = [*map(_content, function.__closure__ or ()), *(function.__kwdefaults__ or {}).values()]
    return [value for value in held if inspect.isfunction(value)]


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
