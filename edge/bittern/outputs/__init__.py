"""Where the core's events go."""
