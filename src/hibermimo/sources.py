"""Which of the package's source files a module depends on.

Dependencies are read from `from hibermimo... import` lines, wherever in a file they are. A module
that is reached only through `import_module` must be declared separately.
"""

import re
from functools import cache
from pathlib import Path

from hibermimo.files import PACKAGE_DIRECTORY, compute_digest, compute_file_digest

_IMPORT_PATTERN = re.compile(r"^\s*from hibermimo([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def compute_code_digest(module: str) -> str:
    """Hash a module, such as `fitting.fit`, and everything that it imports from the package."""
    files = list_source_files(module)
    return compute_digest(
        {file.relative_to(PACKAGE_DIRECTORY).as_posix(): _hash_source_file(file) for file in files}
    )


def list_source_files(module: str) -> list[Path]:
    """Return the module's file, and the package's files that it imports directly or indirectly."""
    files = [PACKAGE_DIRECTORY / f"{module.replace('.', '/')}.py"]
    visited = set(files)
    for file in files:
        files += [imported for imported in list_direct_imports(file) if imported not in visited]
        visited.update(list_direct_imports(file))
    return files


@cache
def _hash_source_file(file: Path) -> str:
    return compute_file_digest(file)


@cache
def list_direct_imports(file: Path) -> list[Path]:
    """Return the package's files that `file` imports directly."""
    candidates = []
    for parent, names in _IMPORT_PATTERN.findall(file.read_text(encoding="utf-8")):
        parent_path = PACKAGE_DIRECTORY.joinpath(*parent.split("."))
        # The package's top `__init__.py` names the whole API, but imports it only on use.
        if parent:
            candidates += [parent_path.with_suffix(".py"), parent_path / "__init__.py"]
        # An imported name may itself be a module.
        candidates += [parent_path / f"{name}.py" for name in re.findall(r"\w+", names)]
    return [path for path in dict.fromkeys(candidates) if path.is_file()]
