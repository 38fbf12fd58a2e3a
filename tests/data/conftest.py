from tables import assert_matches_frame, encode_rows, frame, make_dataset, make_study  # noqa: F401
