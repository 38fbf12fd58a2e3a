from studies import paper_checkout  # noqa: F401
