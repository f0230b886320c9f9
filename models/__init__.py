"""The shipped models, installed as `bittern.models`."""
