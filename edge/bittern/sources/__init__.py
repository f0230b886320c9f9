"""Where the core's inputs come from."""
