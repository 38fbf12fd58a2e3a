"""Which files in an output directory each job wrote, so that no other file is ever replaced.

Snakemake deletes a job's outputs before it runs, without reading them. So a result that was
edited or truncated is first renamed, after which Snakemake finds it missing and rebuilds it.

Each job has a record, `.work/written/<step>/<name>.json`, that maps its files' paths to their
SHA-256, and `(job)` to the job's digest.
"""

import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hibermimo.errors import InputError
from hibermimo.files import compute_file_digest, read_digests, write_json
from hibermimo.pipeline.spec import JobKey
from hibermimo.results_layout import ResultsLayout

log = logging.getLogger(__name__)

_JOB_DIGEST_KEY = "(job)"


@dataclass(frozen=True)
class OutputManifest:
    """The records of one output directory. File names are relative to that directory."""

    layout: ResultsLayout

    def check_directory_is_usable(self) -> None:
        """Raise InputError if the directory has files with results' names, but no records."""
        layout = self.layout
        if layout.root.is_file():
            raise InputError(f"{layout.root} is a file. Name a directory for the results.")
        if self._records_directory.exists():
            return
        for path in (layout.comparison, layout.provenance, *layout.papers):
            if path.exists():
                raise InputError(
                    f"{path} exists, and there is no record that hibermimo wrote it. "
                    "Move it, or choose another directory with --out."
                )

    def list_jobs(self) -> list[JobKey]:
        """Return the jobs that have a record."""
        records = sorted(self._records_directory.glob("*/*.json"))
        return [JobKey(record.parent.name, record.stem) for record in records]

    def read_checksums(self, job: JobKey) -> dict[str, str]:
        """Return the SHA-256 of each file that `job` wrote, by name."""
        record = read_digests(self._get_record_path(job))
        return {name: checksum for name, checksum in record.items() if name != _JOB_DIGEST_KEY}

    def read_job_digest(self, job: JobKey) -> str | None:
        """Return the digest with which `job` last finished, or None without a readable record."""
        return read_digests(self._get_record_path(job)).get(_JOB_DIGEST_KEY)

    def has_intact_outputs(self, job: JobKey) -> bool:
        """Return whether every file that `job` wrote still has its recorded checksum."""
        return all(self._has_checksum(*entry) for entry in self.read_checksums(job).items())

    def remove_job_outputs(self, job: JobKey) -> None:
        """Delete the job's record and unmodified files, and back up its modified ones."""
        for name, checksum in self.read_checksums(job).items():
            if self._has_checksum(name, checksum):
                (self.layout.root / name).unlink()
            else:
                self._move_to_backup(name)
        self._get_record_path(job).unlink(missing_ok=True)

    def move_unrecorded_files(self, names: Iterable[str]) -> None:
        """Back up those of the files `names` that exist and are in no job's record."""
        recorded_names = {name for job in self.list_jobs() for name in self.read_checksums(job)}
        for name in set(names) - recorded_names:
            self._move_to_backup(name)

    @contextmanager
    def stage_outputs(self, job: JobKey, job_digest: str) -> Iterator[ResultsLayout]:
        """Yield an empty directory, whose files replace the job's outputs if the block succeeds.

        The record is written before the files move, so after a kill every file is accounted for.
        """
        self._staging_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._staging_directory) as temporary_directory:
            staging = Path(temporary_directory)
            yield ResultsLayout(staging)
            checksums = {
                path.relative_to(staging).as_posix(): compute_file_digest(path)
                for path in sorted(staging.rglob("*"))
                if path.is_file()
            }
            self.remove_job_outputs(job)
            for name, checksum in checksums.items():
                if not self._has_checksum(name, checksum):
                    self._move_to_backup(name)
            write_json(self._get_record_path(job), checksums | {_JOB_DIGEST_KEY: job_digest})
            for name in checksums:
                (self.layout.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(staging / name, self.layout.root / name)

    def clear_staging(self) -> None:
        """Delete what killed jobs left in the staging directory."""
        shutil.rmtree(self._staging_directory, ignore_errors=True)

    @property
    def _records_directory(self) -> Path:
        """The directory of each job's record of the files that it wrote."""
        return self.layout.work_directory / "written"

    @property
    def _staging_directory(self) -> Path:
        return self.layout.work_directory / "staging"

    def _get_record_path(self, job: JobKey) -> Path:
        return self._records_directory / job.step / f"{job.name}.json"

    def _has_checksum(self, name: str, checksum: str) -> bool:
        """Return whether the results file `name` exists and its digest equals `checksum`."""
        path = self.layout.root / name
        return path.is_file() and compute_file_digest(path) == checksum

    def _move_to_backup(self, name: str) -> None:
        """Rename a file to `<stem>.edited-<n>` and warn. An intermediate file is deleted."""
        path = self.layout.root / name
        if not path.exists():
            return
        if path.is_relative_to(self.layout.work_directory):
            path.unlink()
            return
        candidates = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
        backup = path.rename(next(other for other in candidates if not other.exists()))
        log.warning("%s matches no recorded checksum. It is backed up as %s.", path, backup.name)
