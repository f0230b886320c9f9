"""A station, two calls for it to hear, and ways to look at what a replay of them leaves."""

import sqlite3
from contextlib import closing
from pathlib import Path

from scenes import HIGH_HZ, LOW_HZ, scene, to_int16

SITE = """
station: {name: marsh-01, latitude: 43.12, longitude: 6.13, timezone: Europe/Paris}
detectors: {calls: {type: hilbert}}
classifiers: {tones: {model: tones.tflite}}
triggers: [{when: {source: tones}, do: [audio: {before: 1s, after: 1s}]}]
"""
TWO_CALLS = to_int16(scene(10, (2.1, 2.3, LOW_HZ), (7.1, 7.3, HIGH_HZ)))


def replayer(bittern):
    def run(*arguments, settings=SITE, output="out", **options):
        Path("site.yaml").write_text(settings)
        return bittern("replay", *arguments, "-c", "site.yaml", "-o", output, **options)

    return run


def clip_files(folder="out"):
    return {
        str(p.relative_to(folder)): p.read_bytes()
        for p in Path(folder, "clips").rglob("*")
        if p.is_file()
    }


def query(sql, folder="out"):
    with closing(sqlite3.connect(Path(folder, "log.sqlite"))) as log:
        return log.execute(sql).fetchall()
