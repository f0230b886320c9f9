"""Turns calls that were heard on several receivers into positions."""
