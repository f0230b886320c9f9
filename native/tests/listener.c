/* The listener: a known call is found, and no settings or split of the input upset it. */
#include "check.h"

typedef struct {
    bt_event *events;
    size_t count;
} history;

static void keep(history *kept, bt_events heard) {
    kept->events = realloc(kept->events, (kept->count + heard.count + 1) * sizeof(bt_event));
    CHECK(kept->events);
    for (size_t i = 0; i < heard.count; i++) {
        size_t place = kept->count++;
        for (; place && kept->events[place - 1].known_at > heard.events[i].known_at; place--)
            kept->events[place] = kept->events[place - 1];
        kept->events[place] = heard.events[i];
    }
}

/* With a seed, in blocks of random sizes. A gap comes at `gap_at`, if that is within the audio. */
static history listen_to(const bt_listener_config *config, const int16_t *samples, size_t frames,
                         int64_t origin, size_t gap_at, uint64_t seed) {
    bt_listener *listener;
    bt_events heard;
    history kept = {0};
    CHECK(bt_listener_create(config, &listener) == BT_OK);
    CHECK(bt_listener_break(listener, origin, &heard) == BT_OK && !heard.count);
    for (size_t done = 0, consumed; done < frames; done += consumed) {
        if (done == gap_at) {
            origin += 5;
            CHECK(bt_listener_break(listener, origin + done, &heard) == BT_OK);
            keep(&kept, heard);
        }
        size_t left = (done < gap_at ? BT_MIN(gap_at, frames) : frames) - done;
        size_t block = seed ? (size_t)pow(20000, next_random(&seed)) : left;
        CHECK(bt_listener_feed(listener, samples + done * config->channels, BT_INT16,
                               BT_MIN(block, left), &consumed, &heard) == BT_OK);
        keep(&kept, heard);
    }
    CHECK(bt_listener_break(listener, origin + frames - 1, &heard) == BT_BAD_ARGUMENT);
    CHECK(bt_listener_break(listener, origin + frames, &heard) == BT_OK);
    keep(&kept, heard);

    for (const bt_event *event = kept.events; event < kept.events + kept.count; event++) {
        int64_t described = event->kind == BT_ONSET ? event->start : event->end;
        CHECK(event->start < event->end && event->end <= event->known_at);
        CHECK(event->known_at - described <= bt_listener_lag(listener, event->source));
    }
    bt_listener_destroy(listener);
    return kept;
}

/* Faint noise, with a tone in the second half of each period. */
static int16_t *new_scene(size_t frames, int channels, double cycles_per_sample, size_t period) {
    int16_t *samples = calloc(frames * channels, sizeof *samples);
    uint64_t seed = frames;
    CHECK(samples);
    for (size_t i = 0; i < frames * channels; i++) {
        size_t frame = i / channels;
        double tone = frame % period >= period / 2 ? sin(2 * BT_PI * cycles_per_sample * frame) : 0;
        samples[i] = (int16_t)(1000 * tone + 200 * (next_random(&seed) - 0.5));
    }
    return samples;
}

static const float thresholds[] = {0.5f, 0.5f}, near_the_bias[] = {-7.1f, -6.9f};

static bt_classifier_config tone_classifier(bt_model *model) {
    return (bt_classifier_config){.model = model,
                                  .mel = {16000, 256, 160, 16, 100, 7000, BT_BANDS_MEL, 0},
                                  .window_frames = 50,
                                  .stride_frames = 50,
                                  .thresholds = thresholds,
                                  .gate = BT_NO_GATE,
                                  .audit_share = 0.3,
                                  .calls = {0, 60, 0, false}};
}

static bt_detector_config plain_detector(bt_detector_kind kind) {
    return (bt_detector_config){.kind = kind,
                                .low_hz = 500,
                                .high_hz = 4000,
                                .resolution_hz = 200,
                                .smoothing_s = 0.01,
                                .floor_percentile = 20,
                                .floor_rise_db_per_s = 1,
                                .threshold_db = 14,
                                .hysteresis_db = 2,
                                .drop_db = INFINITY,
                                .calls = {0.02, 60, 0.05, false}};
}

static void finds_a_call_across_sample_2_to_the_32(bt_model *model) {
    enum { RATE_HZ = 22050 };
    const int64_t origin = (INT64_C(1) << 32) - 5 * RATE_HZ / 2;
    bt_detector_config detectors[] = {plain_detector(BT_ENERGY), plain_detector(BT_HILBERT)};
    bt_classifier_config classifier = tone_classifier(model);
    bt_listener_config config = {RATE_HZ, 1,           BT_EVERY_CHANNEL, detectors,
                                 2,       &classifier, model ? 1 : 0};
    int16_t *samples = new_scene(5 * RATE_HZ, 1, 1000.0 / RATE_HZ, 4 * RATE_HZ);
    history kept = listen_to(&config, samples, 5 * RATE_HZ, origin, SIZE_MAX, 0);

    int ends = 0;
    for (const bt_event *event = kept.events; event < kept.events + kept.count; event++) {
        double tolerance_s = event->source == 2 ? 0.51 : 0.02;
        ends += event->kind == BT_END;
        CHECK(event->label == 0);
        CHECK_NEAR((double)(event->start - origin) / RATE_HZ, 2, tolerance_s);
        if (event->kind == BT_END)
            CHECK_NEAR((double)(event->end - origin) / RATE_HZ, 4, tolerance_s);
    }
    CHECK(ends == (model ? 3 : 2));
    free(kept.events);
    free(samples);
}

static double between(uint64_t *seed, double low, double high) {
    return low * pow(high / low, next_random(seed));
}

static bool toss(uint64_t *seed) { return next_random(seed) < 0.5; }

static bt_call_config random_calls(uint64_t *seed) {
    bt_call_config calls = {.report_rises = true};
    calls.min_duration_s = toss(seed) ? 0 : between(seed, 1e-3, 1);
    calls.max_duration_s = calls.min_duration_s + between(seed, 1e-3, 10);
    calls.merge_gap_s = toss(seed) ? 0 : between(seed, 1e-3, 1);
    return calls;
}

static bt_detector_config random_detector(uint64_t *seed, bt_detector_kind kind, int32_t rate_hz) {
    bt_detector_config detector = plain_detector(kind);
    detector.high_hz = toss(seed) ? rate_hz / 2.0 : between(seed, 5, rate_hz / 2.0);
    detector.low_hz = toss(seed) ? 0 : detector.high_hz * between(seed, 0.001, 0.999);
    detector.resolution_hz = between(seed, 1, rate_hz);
    detector.broadband_rejection = next_random(seed);
    detector.smoothing_s = between(seed, 1e-5, 1);
    detector.floor_rise_db_per_s = between(seed, 0.1, 100);
    detector.threshold_db = between(seed, 0.5, 15);
    detector.hysteresis_db = detector.threshold_db * next_random(seed);
    detector.drop_db = between(seed, 1, 100);
    detector.calls = random_calls(seed);
    detector.echo_decay_db_per_s = between(seed, 1, 1e5);
    detector.min_mass_db = between(seed, 0.1, 100);
    if (kind == BT_REGION && toss(seed)) detector.smoothing_s = 0;
    return detector;
}

static size_t any_split_gives_the_same_events(bt_model *model, uint64_t seed) {
    int32_t rate_hz = toss(&seed) ? (int32_t)between(&seed, BT_MIN_RATE_HZ, BT_MAX_RATE_HZ) : 16000;
    int32_t channels = 1 + toss(&seed);
    bt_detector_config detectors[4];
    for (int kind = BT_ENERGY; kind <= BT_CLICK; kind++)
        detectors[kind] = random_detector(&seed, kind, rate_hz);
    bt_classifier_config classifier = tone_classifier(model);
    classifier.stride_frames = (int32_t)between(&seed, 1, 51);
    if (toss(&seed)) {
        /* The same graph takes a waveform of as many samples as it has features. */
        classifier.mel =
            (bt_filterbank_config){.rate_hz = 16000, .frame_size = 1, .hop = 1, .bands = 1};
        classifier.window_frames = 1600;
        classifier.stride_frames = (int32_t)between(&seed, 80, 1601);
        classifier.output = BT_SCORES;
        classifier.thresholds = near_the_bias;
    }
    classifier.gate = (int32_t)(5 * next_random(&seed)) - 1;
    classifier.calls = random_calls(&seed);
    bt_listener_config config = {
        rate_hz,     channels,     toss(&seed) ? BT_EVERY_CHANNEL : channels - 1, detectors, 4,
        &classifier, model ? 1 : 0};

    size_t frames =
        (size_t)(toss(&seed) ? between(&seed, 1, rate_hz) : between(&seed, rate_hz, 4.0 * rate_hz));
    size_t gap_at = 1 + (size_t)(2 * frames * next_random(&seed));
    int16_t *samples =
        new_scene(frames, channels, 1000.0 / rate_hz, (size_t)between(&seed, 20, 2.0 * rate_hz));
    history whole = listen_to(&config, samples, frames, 0, gap_at, 0);
    history split = listen_to(&config, samples, frames, 0, gap_at, seed | 1);

    CHECK(whole.count == split.count);
    for (size_t i = 0; i < whole.count; i++)
        CHECK(!memcmp(&whole.events[i], &split.events[i],
                      offsetof(bt_event, peak_hz) + sizeof(float)));
    free(whole.events);
    free(split.events);
    free(samples);
    return whole.count;
}

static void bad_settings_are_refused(void) {
    bt_listener *listener;
    bt_detector_config detector = plain_detector(BT_ENERGY);
    bt_classifier_config classifier = tone_classifier(NULL);
    const bt_listener_config configs[] = {
        {500001, 1, 0, NULL, 0, NULL, 0},
        {8000, 33, 0, NULL, 0, NULL, 0},
        {8000, 2, 2, NULL, 0, NULL, 0},
        {8000, 1, 0, NULL, 1, NULL, 0},
        {4000, 2, BT_EVERY_CHANNEL, &detector, 1, NULL, 0},
        {8000, 1, 0, &detector, 1, &classifier, 1},
    };
    for (size_t i = 0; i < sizeof configs / sizeof *configs; i++)
        CHECK(bt_listener_create(&configs[i], &listener) == BT_BAD_ARGUMENT && !listener);
}

void test_listener(bt_model *model, int rounds) {
    finds_a_call_across_sample_2_to_the_32(model);
    bad_settings_are_refused();
    size_t events = 0;
    for (int round = 1; round <= rounds; round++)
        events += any_split_gives_the_same_events(model, round * 0x9e3779b97f4a7c15u);
    CHECK(events > (size_t)rounds);
}
