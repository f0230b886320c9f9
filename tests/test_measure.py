"""Each measurement against a signal whose value is known. The tolerances are those in the docs."""

from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
from matplotlib.image import imread

from bittern_tools.measuring import gabor, pitch
from bittern_tools.measuring.chaos import lyapunov_per_sample
from bittern_tools.measuring.excerpt import Excerpt, usual_frame_size
from bittern_tools.measuring.ranging import absorption_db_per_m
from bittern_tools.measuring.rows import Request, measure_call
from bittern_tools.measuring.trains import separate
from scenes import BAT_RATE_HZ, HIGH_HZ, LOW_HZ, RATE_HZ, scene, sweeps
from tiers import peer

approx = pytest.approx


def voiced(hertz, rate_hz, harmonics=(1,)):
    phase = 2 * np.pi * np.cumsum(hertz) / rate_hz
    return sum(size * np.sin(number * phase) for number, size in enumerate(harmonics, start=1))


def measured(call, rate_hz, sets=("shape", "spectrum"), noise=0.001, margin=2000, **options):
    """It is marked loosely, as people do."""
    samples = np.pad(0.1 * call / (np.abs(call).max() or 1), margin)
    samples = (samples + np.random.default_rng(0).normal(0, noise, len(samples))).astype(np.float32)
    span = margin * 3 // 4, len(samples) - margin * 3 // 4
    excerpt = Excerpt(samples, rate_hz, *span, None, usual_frame_size(rate_hz))
    values = measure_call(Request(sets, **options), excerpt)
    return {name: value for name, value in values.items() if np.isfinite(value)}


@pytest.mark.parametrize("margin", [2000, 0], ids=["in noise", "cut tight"])
@pytest.mark.parametrize(
    ("rate_hz", "length_s", "from_hz", "to_hz"),
    [(2000, 1.5, 100, 200), (44_100, 0.15, 6000, 3000), (384_000, 0.006, 80_000, 45_000)],
)
def test_a_sweeps_shape(rate_hz, length_s, from_hz, to_hz, margin):
    call = voiced(np.linspace(from_hz, to_hz, round(length_s * rate_hz)), rate_hz, (1, 0.05))
    found, slope = measured(call, rate_hz, margin=margin), (to_hz - from_hz) / length_s
    frame_s = usual_frame_size(rate_hz) / rate_hz
    assert found["duration_s"] == approx(length_s, abs=frame_s / 4)
    ends_hz = [found["start_hz"], found["end_hz"], found["min_hz"], found["max_hz"]]
    assert ends_hz == approx(
        [from_hz, to_hz, *sorted([from_hz, to_hz])], abs=abs(slope) * frame_s / 2
    )
    assert [found["low_hz"], found["high_hz"]] == approx(sorted([from_hz, to_hz]), abs=4 / frame_s)
    assert found["slope_hz_per_s"] == approx(slope, rel=0.03)
    assert found["fm_hz_per_s"] == approx(abs(slope), rel=0.15)


def test_a_bats_characteristic_frequency_is_its_flat_tail_even_if_a_harmonic_starts_louder():
    share = np.linspace(0, 1, 3000)
    hertz = 45_000 + 35_000 * np.exp(-8 * share)
    sizes = 0.3 + np.exp(-(((share - 0.6) / 0.2) ** 2)), 0.6 * (share < 0.2)
    found = measured(voiced(hertz, BAT_RATE_HZ, sizes), BAT_RATE_HZ)
    assert [found["characteristic_hz"], found["peak_hz"]] == approx([45_015, 45_290], rel=0.01)
    assert abs(found["characteristic_slope_hz_per_s"]) < 1e5
    assert found["start_hz"] == approx(80_000, rel=0.1)


def test_the_spectrum_of_two_tones_and_of_noise():
    steady = np.ones(RATE_HZ)
    found = measured(voiced(2000 * steady, RATE_HZ, (2, 0, 1)), RATE_HZ, noise=1e-5)
    assert [found[f"{name}_hz"] for name in ("centroid", "bandwidth", "rolloff")] == approx(
        [2800, 1600, 6000], rel=0.01
    )
    assert found["crest"] == approx(0.8 * 2 / 3 * 253, rel=0.02)
    assert found["wiener_entropy"] < -10
    assert found["fm_hz_per_s"] < 10
    assert found["entropy_3"] < 0.4 < 0.9 < found["entropy_5"]
    assert 10 * np.log10(sum(10 ** (found[f"mel_{n}_db"] / 10) for n in range(1, 13))) == approx(
        10 * np.log10(np.var(voiced(2000 * steady, RATE_HZ, (2, 0, 1))) * (0.1 / 2.1213) ** 2),
        abs=0.3,
    )

    white = np.random.default_rng(1).normal(size=4 * RATE_HZ)
    found = measured(white, RATE_HZ, margin=40_000)
    assert found["wiener_entropy"] == approx(-np.euler_gamma, abs=0.02)
    assert found["flatness"] == approx(np.exp(-np.euler_gamma), abs=0.02)
    tilted = np.fft.irfft(np.fft.rfft(white) * 10 ** (-3 * np.linspace(0, 8, 32_001) / 20))
    assert measured(tilted, RATE_HZ, noise=1e-5, margin=40_000)["tilt_db_per_khz"] == approx(
        -3, abs=0.05
    )


def test_a_swell_has_its_rate_of_change_and_a_switch_a_skewed_flux():
    swelling = voiced(np.full(RATE_HZ, 1000), RATE_HZ) * 10 ** np.linspace(0, 15 / 20, RATE_HZ)
    assert measured(swelling, RATE_HZ, margin=0)["delta_4_db_per_s"] == approx(15, abs=1.5)
    switching = voiced(np.repeat([1000, 3000], RATE_HZ), RATE_HZ)
    assert measured(switching, RATE_HZ)["flux_skewness"] > 5


@pytest.mark.parametrize(
    ("rate_hz", "length_s", "f0_hz", "harmonics"),
    [
        (16_000, 1.5, 60, (0.1, 0.3, 1, 0.5, 0.4, 0.2)),
        (32_000, 0.08, 650, (0, 0.3, 0.5, 1, 0.6)),
        (44_100, 0.1, 7000, (1,)),
        (384_000, 0.01, 41_000, (0.2, 1)),
    ],
)
def test_the_fundamental_even_where_it_is_faint_or_missing(rate_hz, length_s, f0_hz, harmonics):
    hertz = f0_hz * np.linspace(0.97, 1.03, round(length_s * rate_hz))
    found = measured(voiced(hertz, rate_hz, harmonics), rate_hz, ["voice"])
    assert found["f0_hz"] == approx(f0_hz, rel=0.01)
    assert [found["f0_min_hz"], found["f0_max_hz"]] == approx([hertz[0], hertz[-1]], rel=0.02)
    assert (found["jumps"], found["aperiodic_share"]) == (0, 0)


@pytest.mark.parametrize("ratio_db", [5, 15, 25])
def test_harmonicity_is_the_ratio_to_the_noise(ratio_db):
    tone = voiced(np.full(RATE_HZ, 400), RATE_HZ, (1, 0.5))
    call = tone + np.random.default_rng(1).normal(0, tone.std() / 10 ** (ratio_db / 20), RATE_HZ)
    assert measured(call, RATE_HZ, ["voice"], noise=0)["harmonicity_db"] == approx(ratio_db, abs=1)


def test_jumps_are_counted_and_glides_are_not():
    steps = np.repeat([400, 560, 470, 480], RATE_HZ // 4)
    trill = 600 * 2 ** (0.4 * np.sin(np.linspace(0, 30, RATE_HZ)))
    counts = [
        measured(voiced(each, RATE_HZ, (1, 0.5)), RATE_HZ, ["voice"])["jumps"]
        for each in (steps, trill)
    ]
    assert counts == [2, 0]


def test_the_formants_of_a_vowel_and_none_of_a_tone():
    vowel = scipy.signal.lfilter([1], [1, -0.95], np.arange(RATE_HZ) % 160 == 0)
    for hertz in (600, 1400, 2500, 3500, 4600):
        pole = np.exp((-np.pi * 90 + 2j * np.pi * hertz) / RATE_HZ)
        vowel = scipy.signal.lfilter([1], np.poly([pole, pole.conjugate()]).real, vowel)
    found = measured(vowel - vowel.mean(), RATE_HZ, ["voice"], noise=1e-6)
    assert [found[f"f{n}_hz"] for n in range(4)] == approx([100, 600, 1400, 2500], rel=0.05)
    assert "f1_hz" not in measured(voiced(np.full(RATE_HZ, 300), RATE_HZ), RATE_HZ, ["voice"])


def test_chaos_is_told_from_a_tone_and_from_noise():
    logistic, henon = [0.3], [0.1, 0.1]
    for _ in range(4096):
        logistic.append(4 * logistic[-1] * (1 - logistic[-1]))
        henon.append(1 - 1.4 * henon[-1] ** 2 + 0.3 * henon[-2])
    exponents = [lyapunov_per_sample(np.float32(each)) for each in (logistic, henon)]
    assert exponents == approx([np.log(2), 0.419], rel=0.1)
    assert abs(lyapunov_per_sample(scene(1, (-1, 2, 437, 0.5)))) < 0.002
    assert np.isnan(lyapunov_per_sample(scene(1)))


@pytest.mark.parametrize("sets", [["shape", "spectrum", "voice"], ["clicks"]])
def test_noise_and_silence_get_no_number(sets):
    for length in (1, 300, 5000, 100_000):
        for noise in (0, 0.01):
            assert set(measured(np.zeros(length), 48_000, sets, noise)) <= {"snr_db"}


def test_a_call_too_short_for_a_contour_keeps_what_can_be_told():
    found = measured(voiced(np.full(200, 5000), 44_100), 44_100, ["shape", "voice"])
    assert found["peak_hz"] == approx(5000, rel=0.01)
    assert not {"slope_hz_per_s", "start_hz", "f1_hz", "lyapunov_per_cycle"} & set(found)


@pytest.mark.parametrize("seed", range(5))
def test_interleaved_trains_are_separated_and_random_clicks_are_left(seed):
    random = np.random.default_rng(seed)
    trains = [
        start + np.cumsum(period * random.normal(1, 0.015, round(30 / period)))
        for start, period in [(0, 0.53), (0.2, 0.81), (5, 1.27)]
    ]
    trains[0] = np.delete(trains[0], 20)
    times_s, truth = np.concatenate(trains), np.repeat([1, 2, 3], list(map(len, trains)))
    order = np.argsort(times_s)
    assert (separate(times_s[order]) == truth[order]).mean() >= 0.9
    assert (separate(np.sort(random.uniform(0, 100, 300))) > 0).mean() < 0.1


def whale_clicks(rate_hz, starts_s, ipi_s, range_m=0):
    """Each has two resonances, and two later pulses."""
    hertz = np.fft.rfftfreq(8192, 1 / rate_hz)
    source = sum(np.exp(-(((hertz - peak_hz) / 3000) ** 2)) for peak_hz in (8000, 18_000))
    pulses = sum(
        size * np.exp(-2j * np.pi * hertz * (0.002 + n * ipi_s))
        for n, size in enumerate((1, 0.3, 0.1))
    )
    click = np.fft.irfft(source * pulses * 10 ** (-absorption_db_per_m(hertz, 10) * range_m / 20))
    samples = scene(starts_s[-1] + 1, rate_hz=rate_hz, noise=1e-4)
    for start_s in starts_s:
        samples[round(start_s * rate_hz) :][:8192] += 0.3 * click / np.abs(click).max()
    levels = "".join(
        f"{f};{20 * np.log10(x + 1e-6):.2f}\n".replace(".", ",")
        for f, x in zip(hertz[::16], source[::16], strict=True)
    )
    Path("source.csv").write_text(f"Frequency (Hz);Level (dB)\n{levels}")
    return samples


def column(rows, name):
    return np.array([float(row[name] or "nan") for row in rows])


@pytest.mark.parametrize("range_m", [500, 4000])
def test_clicks_have_their_intervals_peaks_and_range(bittern, write_audio, range_m):
    write_audio(
        "a.wav",
        whale_clicks(96_000, 1 + 0.7 * np.arange(10), 0.00437, range_m),
        96_000,
        subtype="FLOAT",
    )
    rows = bittern.table("measure", "a.wav", "--set", "clicks", "--reference", "source.csv")
    assert [row["train"] for row in rows] == ["1"] * 10
    for name in ("ici_s", "train_ici_s"):
        assert column(rows, name)[1:] == approx(0.7, abs=2e-5)
    assert column(rows, "ipi_s") == approx(0.00437, abs=2e-5)
    assert column(rows, "range_m") == approx(range_m, rel=0.05)
    if range_m < 1000:
        assert column(rows, "peak_1_hz") == approx(8000, rel=0.03)
        assert column(rows, "peak_2_hz") == approx(18_000, rel=0.03)
        assert {row["peak_3_hz"] for row in rows} == {""}


def test_a_real_sperm_whales_pulses_are_as_far_apart_as_its_waveform_shows(bittern, data):
    found_s = column(bittern.table("measure", data / "clicks", "--set", "clicks"), "ipi_s")
    assert np.isfinite(found_s).sum() >= 6
    assert found_s[np.isfinite(found_s)] == approx(0.0035, abs=0.0006)


def test_absorption_is_near_thorps():
    khz = np.array([5, 10, 20.0])
    thorp_db_per_km = (
        0.11 * khz**2 / (1 + khz**2) + 44 * khz**2 / (4100 + khz**2) + 2.75e-4 * khz**2
    )
    assert 1000 * absorption_db_per_m(1000 * khz, 4) == approx(thorp_db_per_km, rel=0.1)


def test_the_scalogram_puts_a_tone_at_its_time_frequency_and_power():
    hertz = gabor.centres_hz(250, 7000)
    power = np.array(list(gabor.scalogram(scene(2, (1, 1.5, 1000, 0.2)), RATE_HZ, hertz, 20)))
    assert hertz[power.sum(axis=1).argmax()] == approx(1000)
    assert power.max(axis=0)[[8, 11, 13, 16]] == approx([0, 0.02, 0.02, 0], abs=4e-4)


def test_hum_and_rumble_are_not_the_call():
    random, call = np.random.default_rng(0), voiced(np.full(4000, 3000), RATE_HZ)
    rumble = scipy.signal.lfilter([1], [1, -0.99], random.normal(0, 0.01, 12_000))
    background = rumble + 0.3 * voiced(np.full(12_000, 400), RATE_HZ)
    found = [
        measure_call(
            Request(("shape", "spectrum")), Excerpt(np.float32(x), RATE_HZ, 3800, 8200, None, 512)
        )
        for x in (background + np.pad(0.1 * call, 4000), background)
    ]
    assert [found[0][f"{x}_hz"] for x in ("peak", "start", "centroid")] == approx(
        [3000] * 3, rel=0.05
    )
    assert set(found[1]) == {"snr_db"}


def test_a_faint_ultrasonic_tone_keeps_its_octave_and_does_not_jump():
    found = measured(voiced(np.full(12_500, 70_000), 250_000), 250_000, ["voice"], noise=0.05)
    assert (found["f0_hz"], found["jumps"]) == (approx(70_000, rel=0.01), 0)


@pytest.mark.parametrize("margin", [0, 48_000], ids=["cut tight", "in noise"])
def test_a_low_call_gets_longer_frames(bittern, write_audio, margin):
    call = np.pad(0.1 * voiced(np.full(96_000, 60), 48_000, (1, 0.5)), margin)
    write_audio("a.wav", call + scene(len(call) / 48_000, rate_hz=48_000), 48_000)
    Path("a.txt").write_text(f"{margin / 48_000}\t{2 + margin / 48_000}\trumble\n")
    (row,) = bittern.table("measure", "a.wav", "--set", "shape,voice")
    assert [float(row["peak_hz"]), float(row["f0_hz"])] == approx([60, 60], rel=0.01)
    assert int(row["frame_samples"]) > 512


def test_ravens_marks_keep_their_channel_and_follow_time_expansion(bittern, write_audio):
    channels = scene(3, (1, 2, LOW_HZ, 0.05)), scene(3, (1, 2, HIGH_HZ, 0.5))
    write_audio("a.wav", np.column_stack(channels))
    rows = "".join(f"{channel}\t{channel}\t0.9\t2.1\n" for channel in (1, 3))
    Path("a.txt").write_text(f"Selection\tChannel\tBegin Time (s)\tEnd Time (s)\n{rows}")
    first, lacking = sorted(
        bittern.table("measure", "a.wav", "--time-expansion", 10), key=itemgetter("channel")
    )
    assert [float(first[name]) for name in ("start_s", "peak_hz")] == approx(
        [0.09, 10 * LOW_HZ], rel=0.01
    )
    assert (lacking["channel"], lacking["peak_hz"]) == ("3", "")


@pytest.mark.parametrize(
    ("name", "lowest_hz"), [("bats", 15_000), ("mice", 25_000), ("finch", 300)]
)
def test_real_calls_are_measured_and_not_their_background(bittern, data, name, lowest_hz):
    rows = bittern.table("measure", data / name)
    for measurement in ("peak_hz", "centroid_hz"):
        assert (column(rows, measurement) > lowest_hz).mean() > 0.95
    assert (column(rows, "min_hz") < lowest_hz).mean() < 0.03


def test_pictures_and_the_duty_cycle(bittern, write_audio):
    samples = scene(20, *[(2 * n, 2 * n + 1, LOW_HZ) for n in range(10)], noise=0)
    samples[np.arange(10)[:, None] * 32_000 + np.arange(16_000, 32_000, 100)] = 0.5
    write_audio("a.wav", samples)
    rows = bittern.table("measure", "a.wav", "--rhythm", "r.png", "--scalogram", "s.png")
    assert column(rows, "duty_cycle").reshape(10, 20)[:, [5, 15]] == approx(
        np.tile([1, np.pi / 100], (10, 1)), abs=0.02
    )
    assert all(imread(name)[..., :3].std() > 0.1 for name in ("r.png", "s.png"))
    assert "no audio to draw" in bittern.refusal(
        "measure", "a.wav", "--rhythm", "r.png", "--span", 30, 40
    )


def test_every_way_of_marking_calls_gives_the_same_measurements(bittern, write_audio):
    write_audio(
        "set/a.wav", np.c_[scene(10, seed=1), scene(10, (2.1, 2.3, LOW_HZ), (7.1, 7.4, HIGH_HZ))]
    )
    Path("site.yaml").write_text("{detectors: {calls: {type: hilbert}}, triggers: [{do: [audio]}]}")
    bittern("replay", "set", "-c", "site.yaml", "-o", "out")
    Path("found.csv").write_text(bittern("detections", "out").stdout)
    Path("found.txt").write_text(bittern("detections", "out", "--format", "raven").stdout)

    def assert_measured(*arguments):
        rows = bittern.table("measure", *arguments)
        assert column(rows, "peak_hz") == approx([LOW_HZ, HIGH_HZ], rel=0.005), arguments
        assert column(rows, "duration_s") == approx([0.2, 0.3], abs=0.008)
        assert {row["channel"] for row in rows} == {"2"}
        return rows

    for arguments in (
        "out",
        "set -c site.yaml",
        "set --calls found.csv",
        "set/a.wav --calls found.txt",
    ):
        assert_measured(*arguments.split())
    Path("set/a.txt").write_text("2\t2.5\t=1+1\n7\t7.5\tb\n")
    assert [assert_measured(each)[0]["label"] for each in ("set", "set/a.wav")] == ["'=1+1"] * 2
    Path("set").rename("gone")
    assert assert_measured("out")[0]["file"].startswith("out/clips")


def test_a_slowed_file_is_measured_as_in_life_and_a_bad_one_is_named(bittern, write_audio):
    write_audio("set/slow.wav", sweeps(0.05, (0.02, 0.03, 60e3, 40e3)), BAT_RATE_HZ // 10)
    Path("set/text.wav").write_text("not audio")
    (row,) = bittern.table("measure", "set", "--time-expansion", 10, status=1)
    assert (float(row["duration_s"]), float(row["slope_hz_per_s"])) == approx(
        (0.01, -2e6), rel=0.05
    )


def assert_agree(ratios, least, share):
    errors = np.abs(np.array(ratios)[np.isfinite(ratios)] - 1)
    assert len(errors) > least
    assert np.median(errors) < 0.01
    assert (errors < 0.05).mean() > share


def test_the_pitch_track_agrees_with_praats_on_humpback_units(data):
    praat, ratios = peer("parselmouth"), []
    for path in sorted(data.glob("humpback/song-*/*.flac"))[::4]:
        samples, rate_hz = soundfile.read(path)
        ours, frame_s = pitch.track(np.float32(samples), rate_hz, (60, 1500)), 3 / 60
        theirs = praat.Sound(samples, rate_hz).to_pitch_ac(pitch_floor=60, pitch_ceiling=1500)
        ratios += list(
            ours.hertz / [theirs.get_value_at_time(frame_s * (n / 4 + 0.5)) for n in ours.numbers]
        )
    assert_agree(ratios, least=4000, share=0.95)


def test_each_meerkat_calls_pitch_and_formants_agree_with_praats(bittern, data):
    praat, ratios = peer("parselmouth"), {f"f{number}_hz": [] for number in range(4)}
    for row in bittern.table("measure", data / "meerkat", "--set", "voice", "--pitch", 150, 1500):
        samples, rate_hz = soundfile.read(row["file"])
        start, end = (round(float(row[edge]) * rate_hz) for edge in ("start_s", "end_s"))
        if end - start < 0.025 * rate_hz:
            continue
        sound = praat.Sound(samples[start:end], rate_hz)
        loudness, formants = sound.to_intensity(300), sound.to_formant_burg()
        loud_s = loudness.xs()[loudness.values[0] > loudness.values.max() - 20]
        tracks = [
            sound.to_pitch_ac(pitch_floor=150, pitch_ceiling=1500).get_value_at_time,
            *(partial(formants.get_value_at_time, n) for n in (1, 2, 3)),
        ]
        for name, at in zip(ratios, tracks, strict=True):
            theirs = np.array(list(map(at, loud_s)))
            if row[name] and np.isfinite(theirs).any():
                ratios[name].append(float(row[name]) / np.nanmedian(theirs))
    for found in ratios.values():
        assert_agree(found, least=50, share=0.9)
