"""`bittern soundscape`: long-term spectra, levels and indices."""
