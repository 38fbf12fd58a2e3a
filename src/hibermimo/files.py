"""Package paths, atomic writes, file locks and content digests."""

import errno
import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# A wheel has stan/, workflow/ and reports/ inside the package; a checkout has them at its root.
ASSETS_DIRECTORY = (
    PACKAGE_DIRECTORY / "assets"
    if (PACKAGE_DIRECTORY / "assets").is_dir()
    else PACKAGE_DIRECTORY.parents[1]
)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8, without newline translation."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    """Write `content` atomically as indented JSON. NaN and infinity raise `ValueError`."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_digests(path: Path) -> dict[str, str]:
    """Read a JSON object of digests by file name. Return {} if it is missing or corrupt."""
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


@contextmanager
def acquire_lock(path: Path, on_contention: Callable[[], None]) -> Iterator[None]:
    """Hold an exclusive `flock` on `path`, which the system releases if the process dies.

    If another process holds it, call `on_contention`, which may raise, and then block. On a file
    system without locks, proceed unlocked: a marker file would outlive a killed job.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_contention()
            fcntl.flock(stream, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        yield


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 hex digest of a file's content."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def compute_digest(*parts: object) -> str:
    """Return the SHA-256 hex digest of JSON-serialisable values, independent of key order."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def compute_tree_digest(paths: Iterable[Path]) -> str:
    """Return one digest of the contents and relative paths of these files and directories."""
    return compute_digest(
        [
            (file.relative_to(path.parent).as_posix(), compute_file_digest(file))
            for path in paths
            for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
            if file.is_file() and "__pycache__" not in file.parts
        ]
    )


def count_available_cores() -> int:
    """Return the size of this process's CPU affinity set, which a cluster may restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
