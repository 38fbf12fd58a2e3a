"""The `hibermimo` command: argument parsing, and one module for each subcommand."""
