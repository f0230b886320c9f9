"""The board: its clock, its power, its card, and systemd."""
