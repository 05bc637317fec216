"""Build the wheel of a pipeline, with the user's modules as submodules of its package."""

import ast
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import srsly
from packaging.version import InvalidVersion, Version
from spacy.cli.package import package as write_package_directory
from spacy.language import Language

from ..errors import WeakError
from ..pipeline.saving import update_requirements
from ..util.atomic import write_atomically

# spaCy's setup.py includes no subpackage, but all files under the pipeline's data directory.
_CODE_DIRECTORY = "weak.code"  # no component has this name, since it has a dot
_INIT_TEMPLATE = """

__path__.append(str(Path(__file__).parent / {data_directory!r} / {code_directory!r}))
{imports}
"""


def build_wheel(
    nlp: Language,
    model_directory: Path,
    output_directory: Path,
    name: str,
    version: str,
    modules: Mapping[str, Path],
) -> Path:
    """Package `model_directory`, which `nlp` was loaded from. Return the path of the wheel.

    modules: the files of the user's modules that `nlp` imported, by module name.
    """
    if not (name.isascii() and name.isidentifier()) or "_" in (name[0], name[-1]):
        raise WeakError(f"--name must have ASCII letters, digits and inner underscores: {name!r}.")
    try:
        version = str(Version(version))
    except InvalidVersion:
        raise WeakError(f"--version must be a version such as 1.0.0; got {version!r}.") from None
    name = name.removeprefix(f"{nlp.lang}_")
    package_name = f"{nlp.lang}_{name}"
    directory_name = f"{package_name}-{version}"
    all_modules = _add_deferred_imports(modules)
    update_requirements(nlp, all_modules.values())
    target = output_directory / directory_name
    with write_atomically(target) as staged, tempfile.TemporaryDirectory() as temporary:
        srsly.write_json(meta_path := Path(temporary, "meta.json"), nlp.meta)
        write_package_directory(
            model_directory,
            staged.parent,
            meta_path,
            name=name,
            version=version,
            create_sdist=False,
            require_parent=True,
        )
        if modules:
            package_directory = staged / package_name
            code_directory = package_directory / directory_name / _CODE_DIRECTORY
            _copy_modules(all_modules, code_directory, package_name)
            with (package_directory / "__init__.py").open("a", encoding="utf-8") as file:
                file.write(
                    _INIT_TEMPLATE.format(
                        data_directory=directory_name,
                        code_directory=_CODE_DIRECTORY,
                        imports="\n".join(f"import {package_name}.{x}" for x in sorted(modules)),
                    )
                )
        command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", str(staged)]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            raise WeakError(f"Building the wheel failed:\n{process.stdout}{process.stderr}")
    return next((target / "dist").glob("*.whl"))


def _add_deferred_imports(modules: Mapping[str, Path]) -> dict[str, Path]:
    """Add the sibling modules that are not loaded yet, as they are imported inside functions."""
    found, pending = dict(modules), list(modules)
    roots = sorted({_get_import_root(name, file) for name, file in modules.items()})
    while pending:
        name = pending.pop()
        for imported in _iter_imported_names(name, found[name]):
            if imported not in found and (file := _find_module_file(imported, roots)):
                found[imported] = file
                pending.append(imported)
    return found


def _get_import_root(name: str, file: Path) -> Path:
    """Return the entry of `sys.path` under which the module `name` has the path `file`."""
    return file.parents[name.count(".") + (file.stem == "__init__")]


def _find_module_file(name: str, roots: Collection[Path]) -> Path | None:
    if name.partition(".")[0] in sys.stdlib_module_names:
        return None
    path = name.replace(".", "/")
    files = (root / f"{path}{suffix}" for root in roots for suffix in ("/__init__.py", ".py"))
    return next(filter(Path.is_file, files), None)


def _iter_imported_names(module_name: str, file: Path) -> Iterator[str]:
    """Yield the absolute name of each module that `file` may import, and of its parents."""
    parents = module_name.split(".")[: None if file.stem == "__init__" else -1]
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = []
            if isinstance(node, ast.ImportFrom):
                prefix = parents[: len(parents) + 1 - node.level] if node.level else []
                prefix += node.module.split(".") if node.module else []
            for alias in node.names:
                parts = [*prefix, *alias.name.split(".")]
                yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _copy_modules(modules: Mapping[str, Path], directory: Path, package_name: str) -> None:
    qualifier = _ImportQualifier(package_name, {name.partition(".")[0] for name in modules})
    for name, file in modules.items():
        suffix = "/__init__.py" if file.stem == "__init__" else ".py"
        target = directory / (name.replace(".", "/") + suffix)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(ast.unparse(qualifier.visit(ast.parse(file.read_bytes()))), "utf-8")


class _ImportQualifier(ast.NodeTransformer):
    """Prefixes the imports of `top_level_names` with the package's name, so that they can't
    resolve to a module of the application or of another pipeline."""

    def __init__(self, package_name: str, top_level_names: Collection[str]) -> None:
        self.package_name, self.top_level_names = package_name, top_level_names

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom:
        if node.module and not node.level and node.module.split(".")[0] in self.top_level_names:
            node.module = f"{self.package_name}.{node.module}"
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        keyword = "lazy import" if node.is_lazy else "import"
        lines = []
        for alias in node.names:
            top_level_name = alias.name.partition(".")[0]
            qualified_name = f"{self.package_name}.{alias.name}"
            if top_level_name not in self.top_level_names:
                lines.append(f"{keyword} {ast.unparse(alias)}")
            elif alias.asname or alias.name == top_level_name:
                lines.append(f"{keyword} {qualified_name} as {alias.asname or alias.name}")
            else:  # `import a.b` loads `a.b`, and binds `a`
                lines.append(f"import {qualified_name} as {top_level_name}")
                lines.append(f"import {self.package_name}.{top_level_name} as {top_level_name}")
        return ast.parse("\n".join(lines)).body
