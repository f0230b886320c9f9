"""The names within a deployment's folder."""

LOG_NAME = "log.sqlite"
CLIPS_FOLDER = "clips"
