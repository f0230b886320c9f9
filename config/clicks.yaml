# Clicks: one row for each click of a toothed whale, timed to the sample, and a clip of each train.
# A key left out takes its default: see docs/settings.md and docs/ultrasound.md.
version: 1

station:
  name:                       # goes into the table of detections and the names of clips
  timezone:                   # the recorder's clock, such as Europe/Paris or UTC+1

audio:
  device:                     # such as hw:CARD=UltraMic; needed only if there are several
  sample_rate_hz: 192000      # for `bittern run`; porpoises need 384000

detectors:
  clicks:
    type: click               # peaks of Teager-Kaiser energy
    band_hz: [2kHz, top]      # for dolphins start at 20kHz, and for porpoises at 100kHz
    threshold_db: 8           # above the usual peaks of the noise
    merge_gap: 2ms            # pulses closer than this are one click
    echo_decay_db_per_s: 500  # a click that is weaker than the last by more than this is its echo

groups:
  trains: {of: clicks, min_calls: 5, max_gap: 2s}

triggers:
  - when: {source: trains}
    do:
      - audio: {before: 1s, after: 1s}
