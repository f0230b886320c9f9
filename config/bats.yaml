# Bats: one row for each call, with its length and frequencies, and one clip for each pass.
# A key left out takes its default: see docs/settings.md and docs/ultrasound.md.
version: 1

station:
  name:                       # goes into the table of detections and the names of clips
  latitude:                   # degrees north, such as 43.12
  longitude:                  # degrees east, such as 6.13
  timezone:                   # the recorder's clock, such as Europe/Paris or UTC+1

audio:
  device:                     # such as hw:CARD=UltraMic; needed only if there are several
  sample_rate_hz: 384000      # for `bittern run`; many microphones give 256000
  # time_expansion: 10        # for replaying slowed files that do not say that they are

# schedule:                   # without one, it listens all the time
#   - {from: sunset-30min, to: sunrise+30min}

detectors:
  calls:
    type: region              # connected shapes in the spectrogram
    band_hz: [15kHz, top]     # start at 9kHz for free-tailed bats that call lower
    resolution_hz: 3000       # frames of a third of a millisecond, for the shortest calls
    threshold_db: 11.5        # for a call's loudest point; raise it to keep only near bats
    hysteresis_db: 6
    min_mass_db: 38
    drop_db: 9
    echo_decay_db_per_s: 1200
    broadband_rejection: 0.25 # more is deafer to rain and rustling, but also to low calls
    floor_percentile: 20
    min_duration: 0.8ms
    max_duration: 150ms       # anything longer is an insect or a machine
    merge_gap: 3ms

groups:
  passes: {of: calls, min_calls: 3, max_gap: 1s}

triggers:
  - when: {source: passes}
    do:                       # with these two no longer than max_gap, each pass has its own clip
      - audio: {before: 500ms, after: 500ms, max_length: 60s, format: wav, bits: 16}

storage:
  folders: night              # from noon to noon, named for the evening
