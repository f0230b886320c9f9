# Birds: log every call that stands out from the background, name the species that the model
# knows, and keep a clip of each. A key left out takes its default: see docs/settings.md.
version: 1

station:
  name:                       # goes into the table of detections and the names of clips
  latitude:                   # degrees north, such as 43.12
  longitude:                  # degrees east, such as 6.13
  timezone:                   # the recorder's clock, such as Europe/Paris or UTC+1

audio:                        # for `bittern run`; docs/recorder.md has more, and power and storage
  device:                     # such as hw:CARD=UltraMic; needed only if there are several
  sample_rate_hz: 48000

# schedule:                   # without one, it listens all the time
#   - {from: sunrise-1h, to: sunrise+3h}
#   - {from: "20:00", to: "02:00", listen: 5min, every: 15min}

detectors:
  calls:
    type: energy              # measures each narrow band against its own noise floor
    band_hz: [1500, 12000]    # start lower, near 200, for owls, doves and bitterns
    threshold_db: 4.55        # keen: steady noise passes ten times a minute, and at 6 hardly ever
    hysteresis_db: 0.5
    resolution_hz: 340        # the width of each band
    smoothing: 20ms
    min_duration: 15ms
    merge_gap: 30ms           # notes closer than this are one call
    broadband_rejection: 0.6  # discounts what lifts every band at once, such as rain
    floor_percentile: 25
    floor_rise_db_per_s: 2

classifiers:
  birds:
    model: provence           # a starter for southern France; or the path of your own model
    # threshold: 0.7          # in place of the model's own thresholds
    # gate: calls             # saves power: run the model only where the detector hears something

triggers:
  - when: {source: birds}     # narrow it with, say: label: Turmer_song, min_score: 0.7
    do:
      - audio: {before: 3s, after: 3s, max_length: 60s, format: wav, bits: 16}
