"""What decides. It has no I/O and no clock: its events follow from its inputs alone."""
