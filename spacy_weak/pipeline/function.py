"""Plain functions in a config: stored by name, and imported on loading."""

import sys
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from traceback import walk_stack
from types import ModuleType
from typing import Any

from spacy.util import registry

from ..errors import WeakError

# Lambdas, closures and objects have no importable name: only this process can resolve them.
_LOCAL_PREFIX = "<local>"
_local_functions: dict[str, Callable[..., Any]] = {}


def is_local(function: object) -> bool:
    """Return True if `function` was referenced under a name that no other process can import."""
    return any(function is known for known in _local_functions.values())


def reference(function: Callable[..., Any]) -> dict[str, str]:
    """Return the config block for a plain function, for settings that take a registered one."""
    if not callable(function):
        raise WeakError(f"Expected a function, not {function!r}.")
    qualified_name = getattr(function, "__qualname__", type(function).__name__)
    path = f"{getattr(function, '__module__', '')}:{qualified_name}"
    try:
        is_importable = import_function(path) is function
    except WeakError:
        is_importable = False
    if not is_importable:
        path = f"{_LOCAL_PREFIX}{id(function)}:{qualified_name}"
        _local_functions[path] = function
    return {"@misc": "spacy_weak.Imported.v1", "path": path}


@registry.misc("spacy_weak.Imported.v1")
def import_function(path: str) -> Callable[..., Any]:
    """Import the function `module:name`. Pipelines store this path, never code."""
    if path in _local_functions:
        return _local_functions[path]
    module_name, _, name = path.partition(":")
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        raise WeakError(f"{path!r} is in the standard library, so it is no labelling function.")
    try:
        return attrgetter(name)(_import_user_module(module_name))
    except (ImportError, AttributeError, ValueError) as error:
        raise WeakError(
            f"Can't find the function {path!r} ({error}). A saved pipeline holds a function's "
            f"name, not its code: define it at the top level of a module that Python can import, "
            f"or that --code names."
        ) from None


def _import_user_module(name: str) -> ModuleType:
    """Import a module, which may be in the package being loaded or in spaCy's `--code`.

    spaCy executes a `--code` file without adding it to `sys.modules`, and does not tell a factory
    which package it is loading. Only the call stack has either.
    """
    for frame, _ in walk_stack(sys._getframe()):
        caller = frame.f_globals.get("__name__", "")
        if "load_model_from_init_py" in frame.f_globals and f"{caller}.{name}" in sys.modules:
            return sys.modules[f"{caller}.{name}"]
        if caller.startswith("spacy.cli."):
            for file in frame.f_locals.get("code_paths") or [frame.f_locals.get("code_path")]:
                if file and (directory := str(Path(file).absolute().parent)) not in sys.path:
                    sys.path.append(directory)  # worker processes inherit it
    return import_module(name)
