"""Import the `--code` file, and reload it with its imports in a long-lived process."""

import importlib
import sys
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from traceback import extract_tb
from types import ModuleType

import catalogue

from ..errors import WeakError
from ..util.fingerprints import get_defining_module, is_installed

_FALLBACK_MODULE_NAME = "python_code"  # as in spaCy's own commands
_added_search_paths: list[str] = []  # the entries that `import_code` appended to `sys.path`


def import_code(code: Path | None) -> None:
    """Unload the user's modules, and run `code` as a module that can import its siblings."""
    _unload_user_modules()
    if code is None:
        return
    if not code.is_file():
        raise WeakError(f"{code}: no such file.")
    file = code.absolute()
    _added_search_paths.append(str(file.parent))
    sys.path.append(str(file.parent))
    module = ModuleType(_choose_module_name(file))
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        lines = [f.lineno for f in extract_tb(error.__traceback__) if f.filename == str(file)]
        location = f", line {lines[-1]}" if lines else ""
        raise WeakError(f"{code} fails to run: {error!r}{location}") from error
    finally:
        drop_bytecode()


def list_user_files() -> list[Path]:
    """Return the `--code` file, and the files of the user's modules imported since."""
    return list(list_user_modules().values())


def list_user_modules() -> dict[str, Path]:
    """Return the files of `list_user_files` by module name."""
    return {name: Path(str(module.__file__)) for name, module in _find_user_modules().items()}


def drop_bytecode() -> None:
    """Delete the cached bytecode of the user's modules.

    Python would reuse it after an edit that keeps a file's size, within the same second.
    """
    for file in list_user_files():
        with suppress(OSError):
            Path(cache_from_source(str(file))).unlink()


def _choose_module_name(file: Path) -> str:
    """Return the file's stem, so that "functions:x" resolves, unless another module has it."""
    if not file.stem.isidentifier() or file.stem in sys.modules:
        return _FALLBACK_MODULE_NAME
    spec = find_spec(file.stem)
    is_taken = spec and spec.origin and Path(spec.origin).resolve() != file.resolve()
    return _FALLBACK_MODULE_NAME if is_taken else file.stem


@cache
def _get_host_modules() -> frozenset[str]:
    """Return the modules imported before the first `import_code`. They are never unloaded."""
    return frozenset(sys.modules)


def _find_user_modules() -> dict[str, ModuleType]:
    modules = {name: sys.modules[name] for name in set(sys.modules) - _get_host_modules()}
    return {
        name: module
        for name, module in modules.items()
        if name == _FALLBACK_MODULE_NAME
        or (
            not is_installed(name)
            and str(getattr(module, "__file__", "")).endswith(".py")
            and module.__name__ == name  # not an alias of another module
        )
    }


def _unload_user_modules() -> None:
    drop_bytecode()
    names = _find_user_modules()
    # spaCy rejects an edited factory as a duplicate, and keeps an unedited one's old globals.
    for key, function in list(catalogue.REGISTRY.items()):
        if get_defining_module(function) in names:
            del catalogue.REGISTRY[key]
    for name in names:
        del sys.modules[name]
    while _added_search_paths:
        with suppress(ValueError):
            sys.path.remove(_added_search_paths.pop())
    importlib.invalidate_caches()
