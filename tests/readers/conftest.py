from tables import assert_reads_cleanly, encode, frame, prepared, study_of  # noqa: F401
