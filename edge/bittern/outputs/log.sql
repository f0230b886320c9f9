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
    started_utc TEXT NOT NULL,  -- by the machine's clock, right or wrong
    bittern_version TEXT NOT NULL,
    setup TEXT NOT NULL REFERENCES setups
);

-- When each boot of a live station truly began, where that became known.
CREATE TABLE boots (
    id TEXT PRIMARY KEY,
    booted_unix_s REAL NOT NULL,
    since_uptime_s REAL NOT NULL,  -- times before this are corrected by it, even trusted ones
    latest_unix_s REAL NOT NULL  -- as the clock last had it, after any small steps
) WITHOUT ROWID;

-- A live run, or a file or a stretch of joined files as one setup heard it.
CREATE TABLE streams (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    key TEXT NOT NULL,  -- from which the ids of its calls are made
    digest TEXT,  -- a hash of all the files that were heard
    folder TEXT,  -- that held them, as a full path and without its folders by day
    boot TEXT,  -- null for files
    sample_rate_hz INTEGER NOT NULL,
    channels INTEGER NOT NULL,
    time_expansion INTEGER NOT NULL,  -- the true rate, above, is this many times the file's
    ended_by TEXT  -- a live run that stopped in good order: end, halt or low_battery
);
CREATE INDEX streams_by_key ON streams (key);

-- Each file of a stream, or the whole of a live one. A row of any table is in the part where it starts.
CREATE TABLE parts (
    stream INTEGER NOT NULL REFERENCES streams,
    start_sample INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    file TEXT NOT NULL,  -- empty for a live run, as are the next four
    likeness TEXT NOT NULL,  -- a hash of the file's name, size and opening samples
    key TEXT NOT NULL,  -- of its name and content; empty if it is borrowed, as are the next two
    lineage TEXT NOT NULL,  -- of its full path and its opening samples
    stamp TEXT NOT NULL,  -- its size, and when it was changed
    damage TEXT,
    borrowed INTEGER NOT NULL,  -- the next stream's file, into which calls ran on
    lent INTEGER NOT NULL,  -- the stream before has borrowed it
    superseded INTEGER NOT NULL,  -- 1 unless this is the last that a run heard of the file
    PRIMARY KEY (stream, start_sample)
) WITHOUT ROWID;
CREATE INDEX parts_by_likeness ON parts (likeness);
CREATE INDEX parts_by_key ON parts (key);
CREATE INDEX parts_by_lineage ON parts (lineage);

CREATE TABLE clock_anchors (
    stream INTEGER NOT NULL REFERENCES streams,
    sample INTEGER NOT NULL,
    time TEXT NOT NULL,  -- ISO 8601; with no offset, a local time in an unknown zone
    trusted INTEGER NOT NULL,
    cause TEXT NOT NULL,
    uptime_s REAL,
    PRIMARY KEY (stream, sample)
) WITHOUT ROWID;

CREATE TABLE effort (
    stream INTEGER NOT NULL REFERENCES streams,
    start_sample INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    gap TEXT,  -- its cause; null while listening
    PRIMARY KEY (stream, start_sample)
) WITHOUT ROWID;

CREATE TABLE windows (
    stream INTEGER NOT NULL REFERENCES streams,
    source TEXT NOT NULL,
    classified INTEGER NOT NULL,
    shed INTEGER NOT NULL,
    gated INTEGER NOT NULL,
    audited INTEGER NOT NULL,
    missed INTEGER NOT NULL,
    PRIMARY KEY (stream, source)
) WITHOUT ROWID;

CREATE TABLE detections (
    stream INTEGER NOT NULL REFERENCES streams,
    start_sample INTEGER NOT NULL,
    source TEXT NOT NULL,
    label TEXT NOT NULL,
    channel INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    score REAL NOT NULL,
    low_hz REAL NOT NULL,
    high_hz REAL NOT NULL,
    start_hz REAL NOT NULL,  -- these three are 0 unless a region detector measured them
    end_hz REAL NOT NULL,
    peak_hz REAL NOT NULL,
    PRIMARY KEY (stream, start_sample, source, label, channel)
) WITHOUT ROWID;

-- Passes, trains and bouts. One holds the calls of its detector and channel that start within it.
CREATE TABLE groups (
    stream INTEGER NOT NULL REFERENCES streams,
    source TEXT NOT NULL,
    channel INTEGER NOT NULL,
    start_sample INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    score REAL NOT NULL,
    low_hz REAL NOT NULL,
    high_hz REAL NOT NULL,
    PRIMARY KEY (stream, source, channel, start_sample)
) WITHOUT ROWID;

CREATE TABLE triggers (
    stream INTEGER NOT NULL REFERENCES streams,
    start_sample INTEGER NOT NULL,  -- with the next three, the detection or group that fired it
    source TEXT NOT NULL,
    label TEXT NOT NULL,
    channel INTEGER NOT NULL,
    rule INTEGER NOT NULL,
    confirmed INTEGER NOT NULL,  -- 1 for the part of a rule that waits for `confirm`
    moment_sample INTEGER NOT NULL,  -- the call's start, or where a long call came to meet the rule
    fired_sample INTEGER NOT NULL,
    event TEXT NOT NULL,
    named TEXT NOT NULL,  -- with the score: of the sound that confirmed it, or else its own
    score REAL NOT NULL,
    time TEXT,  -- of the moment: local, as the station's clock had it; daily caps go by its date
    PRIMARY KEY (stream, start_sample, source, label, channel, rule, confirmed)
) WITHOUT ROWID;

-- What came of a live station's pulses, commands and messages.
CREATE TABLE actions (
    event TEXT NOT NULL,
    rule INTEGER NOT NULL,
    place INTEGER NOT NULL,  -- among the rule's actions, from 1
    stream INTEGER NOT NULL REFERENCES streams,  -- a message may be sent by a later run
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (event, rule, place)
) WITHOUT ROWID;

CREATE TABLE clips (
    stream INTEGER NOT NULL REFERENCES streams,
    end_sample INTEGER NOT NULL,
    rule INTEGER NOT NULL,
    medium TEXT NOT NULL,  -- audio, video or photo
    start_sample INTEGER NOT NULL,
    event TEXT NOT NULL,  -- of the firing that began it
    ended_by TEXT NOT NULL,
    score REAL NOT NULL,
    path TEXT NOT NULL,  -- empty for a video that a replay would have filmed
    size_bytes INTEGER NOT NULL,
    deleted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (stream, end_sample, rule, medium)
) WITHOUT ROWID;

CREATE TABLE levels (
    stream INTEGER NOT NULL REFERENCES streams,
    start_sample INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    end_sample INTEGER NOT NULL,
    first_band INTEGER NOT NULL,  -- a third octave, centred on 10 ^ (band / 10) Hz
    levels_db TEXT NOT NULL,  -- JSON: the mean power in that band and in each above it, in dBFS
    PRIMARY KEY (stream, start_sample, channel)
) WITHOUT ROWID;

CREATE TABLE notices (
    stream INTEGER NOT NULL REFERENCES streams,
    sample INTEGER NOT NULL,
    topic TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (stream, sample, topic, text)
) WITHOUT ROWID;

-- What is shown, in seconds from the start of each file or run.
CREATE VIEW shown_detections AS
SELECT stream, file, channel, source, label, score, low_hz, high_hz,
    1.0 * (d.start_sample - p.start_sample) / sample_rate_hz AS start_s,
    1.0 * (d.end_sample - p.start_sample) / sample_rate_hz AS end_s
FROM parts AS p JOIN streams ON stream = id CROSS JOIN detections AS d USING (stream)
WHERE NOT superseded AND d.start_sample >= p.start_sample AND d.start_sample < p.end_sample;

CREATE VIEW shown_effort AS
SELECT stream, file, gap,
    1.0 * max(e.start_sample - p.start_sample, 0) / sample_rate_hz AS start_s,
    1.0 * (min(e.end_sample, p.end_sample) - p.start_sample) / sample_rate_hz AS end_s
FROM parts AS p JOIN streams ON stream = id CROSS JOIN effort AS e USING (stream)
WHERE NOT superseded AND e.start_sample < p.end_sample AND e.end_sample > p.start_sample;
