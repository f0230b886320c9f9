# Mice: one row for each ultrasonic syllable, with its length and frequencies, and a clip of each
# bout. A key left out takes its default: see docs/settings.md and docs/ultrasound.md.
version: 1

station:
  name:                       # goes into the table of detections and the names of clips
  timezone:                   # the recorder's clock, such as Europe/Paris or UTC+1

audio:
  device:                     # such as hw:CARD=UltraMic; needed only if there are several
  sample_rate_hz: 250000      # for `bittern run`

detectors:
  syllables:
    type: region              # connected shapes in the spectrogram
    band_hz: [30kHz, 120kHz]  # for a rat's alarm calls: from 18kHz, and max_duration: 4s
    resolution_hz: 1000
    smoothing: 2.5ms
    threshold_db: 11          # for a syllable's loudest point
    hysteresis_db: 7
    min_mass_db: 60
    drop_db: 15
    echo_decay_db_per_s: 1200
    broadband_rejection: 0.6  # against scratching and rustling in the cage
    floor_percentile: 40
    min_duration: 4ms
    max_duration: 500ms
    merge_gap: 14ms           # notes closer than this are one syllable

groups:
  bouts: {of: syllables, min_calls: 3, max_gap: 1s}

triggers:
  - when: {source: bouts}
    do:
      - audio: {before: 500ms, after: 500ms}
