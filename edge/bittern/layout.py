"""The names within a deployment's folder."""

LOG_NAME = "log.sqlite"
CLIPS_FOLDER = "clips"
UNFINISHED_FOLDER = f"{CLIPS_FOLDER}/.unfinished"
LOW_BATTERY_MARK = ".low-battery"
REVIEW_NAME = "review.sqlite"
OUTBOX_NAME = "outbox.sqlite"
