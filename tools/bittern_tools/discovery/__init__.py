"""Finds the repertoire of song units in recordings that nobody has labelled."""
