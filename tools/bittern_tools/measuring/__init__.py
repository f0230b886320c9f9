"""`bittern measure`: the acoustic properties of each call."""
