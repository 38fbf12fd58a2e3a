"""Maximum likelihood by quadrature and Newton's method."""
