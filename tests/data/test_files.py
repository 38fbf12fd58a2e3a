"""Atomic writes, locks, digests and the helpers for error messages."""

import errno
import hashlib
import os

import pytest

from hibermimo.errors import format_suggestion, format_values, is_disk_full
from hibermimo.files import (
    acquire_lock,
    compute_file_digest,
    compute_tree_digest,
    read_digests,
    replace_atomically,
    write_json,
    write_text,
)


def test_failed_write_keeps_the_old_file_and_leaves_no_temporary_file(tmp_path):
    write_text(path := tmp_path / "out.txt", "old")
    with (
        pytest.raises(RuntimeError, match="interrupted"),
        replace_atomically(path) as temporary_path,
    ):
        temporary_path.write_text("new")
        raise RuntimeError("interrupted")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_json_with_nan_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="JSON"):
        write_json(tmp_path / "out.json", {"value": float("nan")})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "expected"), [('{"a": "1"}', {"a": "1"}), ('{"a": "', {}), ("", {}), ("3", {})]
)
def test_corrupt_digest_record_is_empty(tmp_path, content, expected):
    path = tmp_path / "digests.json"
    assert read_digests(path) == {}
    path.write_text(content)
    assert read_digests(path) == expected


def test_lock_is_exclusive_until_released(tmp_path):
    def raise_contention():
        raise TimeoutError

    path = tmp_path / "lock"
    with (
        acquire_lock(path, raise_contention),
        pytest.raises(TimeoutError),
        acquire_lock(path, raise_contention),
    ):
        pass
    with acquire_lock(path, raise_contention):
        pass


def test_tree_digest_depends_on_names_and_content_but_not_on_location(tmp_path):
    first, second = tmp_path / "first" / "tree", tmp_path / "second" / "tree"
    for root in (first, second):
        write_text(root / "inner" / "a.txt", "text")
    write_text(second / "__pycache__" / "a.pyc", "ignored")
    assert compute_file_digest(first / "inner" / "a.txt") == hashlib.sha256(b"text").hexdigest()
    original = compute_tree_digest([first])
    assert compute_tree_digest([second]) == original
    write_text(first / "inner" / "a.txt", "edited")
    (second / "inner" / "a.txt").rename(second / "inner" / "b.txt")
    assert original not in (compute_tree_digest([first]), compute_tree_digest([second]))


def test_full_disk_is_recognised_in_a_wrapped_error():
    assert is_disk_full(RuntimeError(f"cannot write: {os.strerror(errno.ENOSPC)}"))
    assert not is_disk_full(OSError(errno.EACCES, os.strerror(errno.EACCES)))


def test_value_list_is_truncated_with_a_count():
    assert format_values("ab", 2) == "'a', 'b'"
    assert format_values(range(1002), 2) == "'0', '1' and 1,000 more"


def test_suggestion_gives_the_closest_choice_or_all_choices():
    assert format_suggestion("incme", ["age", "Income"]) == "Did you mean 'Income'?"
    assert format_suggestion("zzz", ["age", "Income"]) == "The choices are 'age', 'Income'."
