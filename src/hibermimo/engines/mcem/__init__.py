"""Maximum likelihood by Monte Carlo EM."""
