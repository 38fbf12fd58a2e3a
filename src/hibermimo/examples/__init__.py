"""The bundled studies' data, and the code that reproduces two publications."""
