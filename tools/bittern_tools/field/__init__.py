"""Preparing a station, and looking in on it."""
