"""Desktop tools, and the command line."""
