"""`bittern measure`: the acoustic properties of each call.

A plain `import scipy` loads each part at its first use, so a set that is not asked for adds nothing
to the start-up.
"""
