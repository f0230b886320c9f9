-- The log, format 1. Positions are sample indices within a stream; docs/log.md has the rest.

-- Settings together with the content of their models.
CREATE TABLE setups (
    fingerprint TEXT PRIMARY KEY,
    station TEXT NOT NULL,
    timezone TEXT,
    settings TEXT NOT NULL  -- JSON, with every default filled in and times in seconds
) WITHOUT ROWID;

CREATE TABLE classifiers (
    setup TEXT NOT NULL REFERENCES setups,
    source TEXT NOT NULL,
    model_sha256 TEXT NOT NULL,
    card TEXT NOT NULL,  -- JSON
    PRIMARY KEY (setup, source)
);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    command TEXT NOT NULL,
    started_utc TEXT NOT NULL,
    bittern_version TEXT NOT NULL,
    setup TEXT NOT NULL REFERENCES setups
);

-- One file, as one setup heard it.
CREATE TABLE streams (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    key TEXT NOT NULL,  -- a hash of the file's name and content
    lineage TEXT NOT NULL,  -- a hash of its full path and its opening samples
    file TEXT NOT NULL,
    sample_rate_hz INTEGER NOT NULL,
    channels INTEGER NOT NULL,
    damage TEXT,
    superseded INTEGER NOT NULL  -- 1 unless this is the last that a run heard of the file
);
CREATE INDEX streams_by_key ON streams (key);
CREATE INDEX streams_by_lineage ON streams (lineage);

CREATE TABLE clock_anchors (
    stream INTEGER NOT NULL REFERENCES streams,
    sample INTEGER NOT NULL,
    time TEXT NOT NULL  -- ISO 8601; with no offset, a local time in an unknown zone
);
CREATE INDEX clock_anchors_by_stream ON clock_anchors (stream, sample);

CREATE TABLE listening (
    stream INTEGER NOT NULL REFERENCES streams,
    start_sample INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    ended_by TEXT NOT NULL
);
CREATE INDEX listening_by_stream ON listening (stream, start_sample);

CREATE TABLE detections (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams,
    start_sample INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    source TEXT NOT NULL,
    label TEXT NOT NULL,
    score REAL NOT NULL,
    low_hz REAL NOT NULL,
    high_hz REAL NOT NULL
);
CREATE INDEX detections_by_stream ON detections (stream, start_sample);

CREATE TABLE triggers (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams,
    rule INTEGER NOT NULL,
    fired_sample INTEGER NOT NULL,
    start_sample INTEGER NOT NULL,  -- with the next three, names the detection that fired it
    channel INTEGER NOT NULL,
    source TEXT NOT NULL,
    label TEXT NOT NULL,
    score REAL NOT NULL
);
CREATE INDEX triggers_by_stream ON triggers (stream, fired_sample);

CREATE TABLE clips (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams,
    rule INTEGER NOT NULL,
    start_sample INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    ended_by TEXT NOT NULL,
    path TEXT NOT NULL
);
CREATE INDEX clips_by_stream ON clips (stream, end_sample);
