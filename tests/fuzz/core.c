/* A libFuzzer target. The input's first bytes overwrite some of the settings, with any values at
 * all, and the rest is audio. What is not refused must run. */
#include "../../native/common.h"

typedef struct {
    const uint8_t *next;
    size_t left;
} input;

static void take(input *from, void *value, size_t size) {
    size = BT_MIN(size, from->left);
    memcpy(value, from->next, size);
    from->next += size;
    from->left -= size;
}

static size_t choose(input *from, size_t choices) {
    uint8_t choice = 0;
    take(from, &choice, 1);
    return choice % choices;
}

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SPOIL(from, fields)                                                                        \
    for (size_t spoilt = choose(from, 4); spoilt; spoilt--)                                        \
    take(from, (fields)[choose(from, COUNT(fields))], sizeof **(fields))

static void listen_to(input *from) {
    bt_detector_config d = {choose(from, 4),         500,  4000, 200, 0.3, 0.002, 20, 1, 8, 2, 30,
                            {0.002, 1, 0.005, true}, 1000, 10};
    bt_listener_config config = {16000, 1 + choose(from, 2), BT_EVERY_CHANNEL, &d, 1};
    double *reals[] = {&d.low_hz,
                       &d.high_hz,
                       &d.resolution_hz,
                       &d.broadband_rejection,
                       &d.smoothing_s,
                       &d.floor_percentile,
                       &d.floor_rise_db_per_s,
                       &d.threshold_db,
                       &d.hysteresis_db,
                       &d.drop_db,
                       &d.calls.min_duration_s,
                       &d.calls.max_duration_s,
                       &d.calls.merge_gap_s,
                       &d.echo_decay_db_per_s,
                       &d.min_mass_db};
    int32_t *wholes[] = {&config.rate_hz, &config.channels, &config.channel};
    SPOIL(from, reals);
    SPOIL(from, wholes);
    bt_listener *listener;
    if (bt_listener_create(&config, &listener)) return;

    bt_sample_format format = choose(from, 3);
    size_t repeats = 1 + choose(from, 40),
           frame_bytes = (format == BT_INT16 ? 2 : 4) * config.channels;
    size_t frames = from->left / frame_bytes, consumed;
    uint8_t *samples = malloc(from->left), *silence = calloc(from->left, 1);
    memcpy(samples, from->next, from->left);
    bt_events heard;
    for (size_t repeat = 0; repeat < repeats; repeat++)
        for (size_t done = 0; done < frames; done += consumed)
            if (bt_listener_feed(listener,
                                 (repeat % 7 == 3 ? silence : samples) + done * frame_bytes, format,
                                 frames - done, &consumed, &heard))
                abort();
    if (bt_listener_break(listener, repeats * frames, &heard)) abort();
    bt_listener_destroy(listener);
    free(samples);
    free(silence);
}

static void run_stages(input *from) {
    bt_filterbank_config c = {16000, 256, 100, 16, 100, 7000, choose(from, 4), 0};
    int32_t to_hz = 44100;
    double *reals[] = {&c.low_hz, &c.high_hz};
    int32_t *wholes[] = {&c.rate_hz, &c.frame_size, &c.hop, &c.bands, &c.padding, &to_hz};
    SPOIL(from, reals);
    SPOIL(from, wholes);
    size_t count = 1 + choose(from, 20);
    float *samples = NULL, *out = NULL;

    bt_filterbank *bank = NULL;
    bt_envelope *envelope = NULL;
    bt_resampler *resampler = NULL;
    size_t stage = choose(from, 3);
    if (stage == 0 && !bt_filterbank_create(&c, &bank)) {
        samples = calloc((count - 1) * c.hop + c.frame_size, sizeof *samples);
        bt_filterbank_run(bank, samples, count, out = calloc(count * c.bands, sizeof *out));
    }
    bt_envelope_config e = {c.rate_hz, c.frame_size, c.bands, c.low_hz, c.high_hz};
    if (stage == 1 && !bt_envelope_create(&e, &envelope)) {
        samples = calloc((3 * count + 1) * e.frame_size / 4, sizeof *samples);
        out = calloc(count * 3 * e.frame_size / 4 / e.hop, sizeof *out);
        bt_envelope_run(envelope, samples, count, out);
    }
    if (stage == 2 && !bt_resampler_create(c.rate_hz, to_hz, &resampler)) {
        size_t reach = bt_resampler_reach(resampler);
        samples = calloc((count - 1) * c.rate_hz / to_hz + 2 * reach + 1, sizeof *samples);
        bt_resampler_run(resampler, samples + reach, 0, count, out = calloc(count, sizeof *out));
    }
    bt_filterbank_destroy(bank);
    bt_envelope_destroy(envelope);
    bt_resampler_destroy(resampler);
    free(samples);
    free(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input from = {data, size};
    (choose(&from, 4) ? listen_to : run_stages)(&from);
    return 0;
}
