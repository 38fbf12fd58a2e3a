"""Convert a file or a data frame to a typed table. No later stage parses text."""
