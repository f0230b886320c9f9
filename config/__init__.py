"""The presets, installed as `bittern.presets`."""
