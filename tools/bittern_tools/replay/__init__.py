"""Runs the station over audio files."""
