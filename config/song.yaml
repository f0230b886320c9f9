# Song: one row for each syllable of a bird that sings close to the microphone, and a clip of
# each bout. A key left out takes its default: see docs/settings.md.
version: 1

station:
  name:                       # goes into the table of detections and the names of clips
  timezone:                   # the recorder's clock, such as Europe/Paris or UTC+1

detectors:
  syllables:
    type: hilbert             # follows the band's envelope, to about a millisecond
    band_hz: [500, 10000]
    threshold_db: 9.5         # above the noise floor
    drop_db: 18               # a syllable also ends this far below its peak, so echoes join nothing
    min_duration: 20ms
    merge_gap: 4ms            # a shorter silence lies within a syllable
    floor_rise_db_per_s: 2

triggers:
  - when: {source: syllables, count: 5, within: 2s}
    do:
      - audio: {before: 3s, after: 2s}
