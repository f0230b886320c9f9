# Primates: keep the sound of each loud call, and film it from before it began. A key left out takes
# its default: see docs/settings.md and docs/actions.md.
version: 1

station:
  name:                       # goes into the table of detections and the names of files
  latitude:                   # degrees north, such as 4.96
  longitude:                  # degrees east, such as 117.8
  timezone:                   # such as Asia/Kuching or UTC+8

audio:
  device:                     # such as hw:CARD=UltraMic; needed only if there are several
  sample_rate_hz: 48000

# schedule:                   # the camera runs only while the station listens
#   - {from: dawn-30min, to: sunrise+5h}

camera:
  source: pi                  # or a webcam, such as /dev/video0, or an rtsp:// address
  size: 1280x720
  fps: 25

detectors:
  calls:
    type: energy
    band_hz: [500, 1700]      # gibbons and chimpanzees; start near 250 for howler monkeys
    threshold_db: 10
    hysteresis_db: 3
    resolution_hz: 150
    smoothing: 60ms
    min_duration: 30ms
    merge_gap: 300ms          # the notes of one phrase are one call
    floor_rise_db_per_s: 0.5  # slow, so that a long chorus does not become background

# A detector also hears birds and branches. With a model from `bittern train`, uncomment this and
# `confirm`, and only what the model names is kept.
# classifiers:
#   species: {model: primates.tflite}

triggers:
  - when: {source: calls}     # add `during: daylight`, and the camera rests at night
    # confirm: {source: species, label: gibbon}
    # daily_cap: 100
    do:
      - audio: {before: 5s, after: 20s, max_length: 5min, bits: 16}
      - video: {before: 5s, after: 20s}
      # - gpio: {pin: 17, pulse: 200ms}     # a trail camera or a lamp
