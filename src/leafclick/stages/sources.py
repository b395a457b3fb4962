"""The source files that a stage depends on, found by following its imports."""

import ast
import hashlib
from functools import cache
from pathlib import Path

from leafclick.storage import digest

PACKAGE = Path(__file__).parents[1]


def source_digest(stage: str) -> str:
    return hashlib.sha256(" ".join(map(_digest, source_files(stage))).encode()).hexdigest()


def source_files(stage: str) -> list[Path]:
    """Every module that the stage can import, and the templates and texts beside them."""
    found: set[Path] = set()
    waiting = {PACKAGE / "stages" / name for name in ("__init__.py", f"{stage}.py")}
    while waiting:
        found |= waiting
        waiting = {path for module in waiting for path in _imports(module)} - found
    beside = {path for module in found for path in module.parent.iterdir()}
    return sorted(found | {path for path in beside if path.suffix in (".j2", ".yaml")})


_digest = cache(digest)


@cache
def _imports(module: Path) -> set[Path]:
    """Importing a subpackage by name stands for all of its modules, which may load as plug-ins."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(module.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    found: set[Path] = set()
    for top, *parts in (name.split(".") for name in names):
        if top == PACKAGE.name and parts:
            path = PACKAGE.joinpath(*parts)
            found |= {path.with_suffix(".py"), path.parent.with_suffix(".py"), *path.glob("*.py")}
            if not (path.is_dir() or path.with_suffix(".py").exists()):  # the package defines it
                found.add(path.parent / "__init__.py")
    return {path for path in found if path.is_file()}
