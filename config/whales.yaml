# Whales: log the low calls of baleen whales, and keep a clip of each. A key left out takes its
# default: see docs/settings.md.
version: 1

station:
  name:                       # goes into the table of detections and the names of clips
  latitude:
  longitude:
  timezone:                   # the recorder's clock, such as UTC

audio:
  device:                     # the hydrophone's sound card; needed only if there are several
  sample_rate_hz: 48000       # whatever the card gives; 2000 would be enough

detectors:
  calls:
    type: energy              # each narrow band has its own floor, so a ship's hum is background
    band_hz: [60, 400]        # right whales; [100, 4000] for humpbacks, [15, 30] for fin whales
    threshold_db: 8
    hysteresis_db: 2
    resolution_hz: 20
    smoothing: 200ms
    min_duration: 250ms
    merge_gap: 300ms
    broadband_rejection: 0.5  # discounts knocks and surf, which lift every band at once
    floor_rise_db_per_s: 0.3

# A detector also hears fish and ships. `bittern train` makes a model that tells them apart.
# classifiers:
#   whales: {model: whales.tflite}

triggers:
  - when: {source: calls}
    do:
      - audio: {before: 5s, after: 5s, format: flac}
