/* Each stage against a direct computation or a known answer. */
#include "../kernels/kernels.h"
#include "check.h"

static float *new_tone(size_t count, double cycles_per_sample) {
    float *samples = new_floats(count);
    for (size_t i = 0; i < count; i++) samples[i] = (float)sin(2 * BT_PI * cycles_per_sample * i);
    return samples;
}

static double direct_bin_power(const float *frame, int size, int bin) {
    double re = 0, im = 0;
    for (int i = 0; i < size; i++) {
        double windowed = frame[i] * (0.5 - 0.5 * cos(2 * BT_PI * i / size));
        re += windowed * cos(2 * BT_PI * bin * i / size);
        im += windowed * sin(2 * BT_PI * bin * i / size);
    }
    return 2 * (re * re + im * im) / (0.375 * size * size);
}

static void filterbank_matches_a_direct_transform(int size) {
    enum { FRAMES = 11, HOP = 7, BANDS = 13 };
    uint64_t seed = size;
    size_t count = (FRAMES - 1) * HOP + size;
    float *samples = new_floats(count), *power = new_floats(FRAMES * BANDS);
    for (size_t i = 0; i < count; i++) samples[i] = (float)next_random(&seed) - 0.5f;

    /* Bins are 100 Hz apart, and each band is one of them. */
    int rate_hz = size * 100, first_bin = size / 2 - BANDS;
    bt_filterbank_config config = {
        rate_hz, size, HOP, BANDS, first_bin * 100 - 50, rate_hz / 2 - 50, BT_BANDS_EVEN, 0};
    bt_filterbank *bank;
    CHECK(bt_filterbank_create(&config, &bank) == BT_OK);
    bt_filterbank_run(bank, samples, FRAMES, power);
    for (int frame = 0; frame < FRAMES; frame++)
        for (int band = 0; band < BANDS; band++)
            CHECK_NEAR(power[frame * BANDS + band],
                       direct_bin_power(samples + frame * HOP, size, first_bin + band),
                       1e-5 / size);
    bt_filterbank_destroy(bank);
    free(samples);
    free(power);
}

static void envelope_of_a_tone_is(double tone_hz, double expected, double tolerance) {
    enum { SIZE = 1024, HOP = 32, FRAMES = 11, VALUES = FRAMES * SIZE / 4 * 3 / HOP };
    float *samples = new_tone((3 * FRAMES + 1) * SIZE / 4, tone_hz / 32000),
          *power = new_floats(VALUES);
    bt_envelope *envelope;
    CHECK(bt_envelope_create(&(bt_envelope_config){32000, SIZE, HOP, 2000, 6000}, &envelope) ==
          BT_OK);
    bt_envelope_run(envelope, samples, FRAMES, power);
    for (int i = 0; i < VALUES; i++) CHECK_NEAR(power[i], expected, tolerance);
    bt_envelope_destroy(envelope);
    free(samples);
    free(power);
}

static void resampler_keeps_a_tone(int32_t from_hz, int32_t to_hz, int64_t first) {
    enum { COUNT = 203 };
    bt_resampler *resampler;
    CHECK(bt_resampler_create(from_hz, to_hz, &resampler) == BT_OK);
    double tone_hz = 0.3 * BT_MIN(from_hz, to_hz);
    int64_t reach = bt_resampler_reach(resampler), origin = first * from_hz / to_hz;
    int64_t last = (first + COUNT - 1) * from_hz / to_hz;
    float *samples = new_tone(last - origin + 2 * reach + 1, tone_hz / from_hz),
          *resampled = new_floats(COUNT);
    bt_resampler_run(resampler, samples + reach, first, COUNT, resampled);
    for (int i = 0; i < COUNT; i++) {
        double position = (double)((first + i) * from_hz - origin * to_hz) / to_hz + reach;
        CHECK_NEAR(resampled[i], sin(2 * BT_PI * tone_hz / from_hz * position), 2e-3);
    }
    bt_resampler_destroy(resampler);
    free(samples);
    free(resampled);
}

static void decibels_match_the_logarithm(void) {
    enum { COUNT = 1003 };
    float *power = new_floats(COUNT), *level_db = new_floats(COUNT);
    for (int i = 1; i < COUNT; i++) power[i] = (float)pow(10, -14 + i * 0.03);
    bt_decibels(power, COUNT, level_db);
    CHECK_NEAR(level_db[0], -150, 1e-3);
    for (int i = 1; i < COUNT; i++) CHECK_NEAR(level_db[i], 10 * log10(power[i]), 1e-4);
    free(power);
    free(level_db);
}

static void features_are_levels_less_medians(void) {
    enum { FRAMES = 5, WINDOW = 6, BANDS = 16 };
    const float offsets[WINDOW] = {7, -3, 0, 90, -1, 0};
    float level_db[FRAMES][BANDS], features[WINDOW][BANDS][2];
    for (int frame = 0; frame < FRAMES; frame++)
        for (int band = 0; band < BANDS; band++) level_db[frame][band] = band - 60 + offsets[frame];
    CHECK(bt_features((float *)level_db, FRAMES, WINDOW, BANDS, BANDS, (float *)features) == BT_OK);
    for (int frame = 0; frame < WINDOW; frame++) {
        for (int band = 0; band < BANDS; band++) {
            CHECK_NEAR(features[frame][band][0], fmin(56, offsets[frame] + band - 7.5), 0.1);
            CHECK_NEAR(features[frame][band][1], fmin(56, offsets[frame]), 0.1);
        }
    }
    CHECK(bt_features((float *)level_db, FRAMES, WINDOW, 12, 12, (float *)features) ==
          BT_BAD_ARGUMENT);
}

static void rows_reduce_at_any_width(int width) {
    enum { ROWS = 11 };
    uint64_t seed = width;
    float *values = new_floats(ROWS * width), greatest[ROWS], sums[ROWS];
    for (int i = 0; i < ROWS * width; i++) values[i] = (float)next_random(&seed) - 2;
    bt_kernels_best()->reduce_rows(values, ROWS, width, greatest, sums);
    for (int row = 0; row < ROWS; row++) {
        double most = -INFINITY, sum = 0;
        for (int i = 0; i < width; i++) {
            most = fmax(most, values[row * width + i]);
            sum += values[row * width + i];
        }
        CHECK(greatest[row] == most);
        CHECK_NEAR(sums[row], sum, 1e-4);
    }
    free(values);
}

static void quantizing_rounds_and_clamps(void) {
    const float values[] = {0, 0.24f, 0.26f, -0.26f, 58, 1e30f, -69, -1e30f, NAN};
    const int8_t expected[] = {10, 10, 11, 9, 126, 127, -128, -128, -128};
    int8_t quantized[sizeof expected];
    bt_kernels_best()->quantize(values, sizeof expected, 0.5f, 10, quantized);
    CHECK(!memcmp(quantized, expected, sizeof expected));
}

static void bad_arguments_are_refused(void) {
    const bt_filterbank_config banks[] = {
        {999, 256, 128, 8, 0, 400, BT_BANDS_MEL, 0},
        {8000, 255, 128, 8, 0, 400, BT_BANDS_MEL, 0},
        {8000, 256, 0, 8, 0, 400, BT_BANDS_MEL, 0},
        {8000, 256, 128, 257, 0, 400, BT_BANDS_MEL, 0},
        {8000, 256, 128, 8, 0, 4001, BT_BANDS_MEL, 0},
        {8000, 256, 128, 8, NAN, 400, BT_BANDS_MEL, 0},
    };
    for (size_t i = 0; i < sizeof banks / sizeof *banks; i++) {
        bt_filterbank *bank;
        CHECK(bt_filterbank_create(&banks[i], &bank) == BT_BAD_ARGUMENT && !bank);
    }
    bt_envelope *envelope;
    CHECK(bt_envelope_create(&(bt_envelope_config){8000, 256, 128, 0, 400}, &envelope) ==
          BT_BAD_ARGUMENT);
    bt_resampler *resampler;
    CHECK(bt_resampler_create(8000, 0, &resampler) == BT_BAD_ARGUMENT);
}

static void spectrograms_match_a_direct_computation(void) {
    enum { SIZE = 64, BINS = SIZE / 2 + 1, HOP = 9, FRAMES = 19, BANDS = 3, COUNT = 227 };
    uint64_t seed = 1;
    float *samples = new_floats(COUNT), *features = new_floats(FRAMES * BANDS);
    float window[SIZE], weights[BANDS][BINS] = {{[0] = 1, [3] = 2}, {0}, {[9] = 1, [32] = -1}};
    float basis[BANDS][SIZE] = {{0}}, of_a_constant[BANDS] = {0};
    for (int i = 0; i < COUNT; i++) samples[i] = (float)next_random(&seed);
    samples[0] = 3;
    samples[COUNT - 1] = -1;
    for (int i = 0; i < SIZE; i++) {
        window[i] = (float)next_random(&seed);
        for (int band = 0; band < BANDS; band++) {
            for (int bin = 0; bin < BINS; bin++)
                basis[band][i] +=
                    window[i] * weights[band][bin] * (float)cos(2 * BT_PI * bin * i / SIZE);
            of_a_constant[band] += basis[band][i];
        }
    }

    bt_plane_config plane = {SIZE, HOP, 0.4f, window, *weights, of_a_constant};
    bt_spectrograms_config config = {COUNT - 2, FRAMES, BANDS, &plane, 1};
    bt_spectrograms *spectrograms;
    CHECK(bt_spectrograms_create(&config, &spectrograms) == BT_BAD_ARGUMENT);
    config.samples = COUNT;
    CHECK(bt_spectrograms_create(&config, &spectrograms) == BT_OK);
    bt_spectrograms_run(spectrograms, samples, features);
    for (int band = 0; band < BANDS; band++)
        for (int frame = 0; frame < FRAMES; frame++) {
            double sum = 0;
            for (int i = 0; i < SIZE; i++)
                sum += basis[band][i] * (samples[frame * HOP + i] - 1) / 2;
            CHECK_NEAR(features[(BANDS - 1 - band) * FRAMES + frame], pow(sum * sum, 0.4), 1e-4);
        }
    bt_spectrograms_destroy(spectrograms);
    free(samples);
    free(features);
}

void test_stages(void) {
    for (int size = BT_MIN_FRAME_SIZE; size <= 2048; size *= 2)
        filterbank_matches_a_direct_transform(size);
    envelope_of_a_tone_is(3456, 0.5, 1e-3);
    envelope_of_a_tone_is(777, 0, 1e-6);
    resampler_keeps_a_tone(48000, 44100, 0);
    resampler_keeps_a_tone(44101, 44100, (INT64_C(1) << 32) - 100);
    resampler_keeps_a_tone(2000, 44100, 12345);
    resampler_keeps_a_tone(500000, 2000, 7);
    decibels_match_the_logarithm();
    spectrograms_match_a_direct_computation();
    features_are_levels_less_medians();
    for (int width = 1; width <= 33; width++) rows_reduce_at_any_width(width);
    quantizing_rounds_and_clamps();
    bad_arguments_are_refused();
}
