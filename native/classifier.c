#include "classifier.h"

#define LONGEST_WINDOW_S 60
#define BATCH_FRAMES (2 * BT_WIDEST_LANES)
#define BATCH_SAMPLES 4096
/* Less of a waveform than this, followed by zeros, would be heard as a click. */
#define LEAST_LAST_WINDOW_SHARE 0.02

/* The model's samples that `frames` frames cover. */
static int64_t frames_span(const bt_classifier *classifier, int64_t frames) {
    return (frames - 1) * classifier->config.mel.hop + classifier->config.mel.frame_size;
}

/* The tape's position of one of the model's samples, in parts so that years do not overflow. */
static int64_t to_position(const bt_classifier *classifier, int64_t model_sample) {
    int64_t model_hz = classifier->config.mel.rate_hz;
    return model_sample / model_hz * classifier->rate_hz +
           model_sample % model_hz * classifier->rate_hz / model_hz;
}

static int64_t frame_start(const bt_classifier *classifier, int64_t frame) {
    return to_position(classifier, frame * classifier->config.mel.hop);
}

/* The position just after the last of the first `frames` frames. */
static int64_t frames_end(const bt_classifier *classifier, int64_t frames) {
    return to_position(classifier, frames_span(classifier, frames) - 1) + 1;
}

static bool takes_waveform(const bt_classifier *classifier) {
    return classifier->config.mel.frame_size == 1;
}

static int64_t batch_frames(const bt_classifier *classifier) {
    return takes_waveform(classifier) ? BATCH_SAMPLES : BATCH_FRAMES;
}

static bool fits_its_model(const bt_classifier *classifier) {
    const bt_classifier_config *config = &classifier->config;
    const bt_filterbank_config *mel = &config->mel;
    size_t inputs = bt_model_feature_count(config->model), frames = config->window_frames;
    if (!takes_waveform(classifier))
        return !config->spectrograms && frames <= BT_MAX_WINDOW_FRAMES &&
               mel->bands % BT_WIDEST_LANES == 0 &&
               inputs == frames * mel->bands * BT_FEATURE_PLANES;
    return bt_is_rate(mel->rate_hz) && mel->hop == 1 && mel->bands == 1 &&
           (config->spectrograms ? bt_spectrograms_fit(config->spectrograms, frames, inputs)
                                 : inputs == frames);
}

static bool is_valid(const bt_classifier *classifier) {
    const bt_classifier_config *config = &classifier->config;
    return config->model && config->thresholds && bt_within(config->audit_share, 0, 1) &&
           bt_within(config->output, BT_LOGITS, BT_SCORES) &&
           bt_call_config_is_valid(&config->calls) &&
           bt_within(config->stride_frames, 1, config->window_frames) &&
           fits_its_model(classifier) &&
           frames_span(classifier, config->window_frames) <= LONGEST_WINDOW_S * config->mel.rate_hz;
}

bt_status bt_classifier_init(bt_classifier *classifier, const bt_classifier_config *config,
                             int32_t rate_hz, const bt_detector *gate, bt_event identity) {
    classifier->config = *config;
    classifier->rate_hz = rate_hz;
    classifier->gate = gate;
    bt_status status = takes_waveform(classifier)
                           ? BT_OK
                           : bt_filterbank_create(&config->mel, &classifier->filterbank);
    if (!status && !is_valid(classifier)) status = BT_BAD_ARGUMENT;
    if (!status && rate_hz != config->mel.rate_hz)
        status = bt_resampler_create(rate_hz, config->mel.rate_hz, &classifier->resampler);
    if (status) return status;

    size_t levels = (size_t)config->window_frames * config->mel.bands;
    classifier->reach = classifier->resampler ? bt_resampler_reach(classifier->resampler) : 0;
    if (classifier->filterbank)
        classifier->heard_bands = bt_filterbank_heard_bands(classifier->filterbank, rate_hz);
    classifier->labels = bt_model_label_count(config->model);
    classifier->segmenters = calloc(classifier->labels, sizeof(bt_segmenter));
    classifier->resampled =
        calloc(frames_span(classifier, batch_frames(classifier)), sizeof(float));
    classifier->frames = bt_allocate_aligned(levels * sizeof(float));
    classifier->features =
        bt_allocate_aligned(bt_model_feature_count(config->model) * sizeof(float));
    classifier->scores = calloc(classifier->labels, sizeof(float));
    if (!classifier->segmenters || !classifier->resampled || !classifier->frames ||
        !classifier->features || !classifier->scores)
        return BT_NO_MEMORY;

    identity.low_hz = (float)fmin(config->mel.low_hz, rate_hz / 2.0);
    identity.high_hz = (float)fmin(config->mel.high_hz, rate_hz / 2.0);
    for (size_t label = 0; label < classifier->labels; label++) {
        identity.label = (int32_t)label;
        bt_segmenter_init(&classifier->segmenters[label], &config->calls, rate_hz, identity);
        classifier->segmenters[label].threshold = config->thresholds[label];
    }
    classifier->config.thresholds = NULL; /* only borrowed for this call */
    return BT_OK;
}

void bt_classifier_release(bt_classifier *classifier) {
    bt_resampler_destroy(classifier->resampler);
    bt_filterbank_destroy(classifier->filterbank);
    free(classifier->segmenters);
    free(classifier->resampled);
    free(classifier->frames);
    free(classifier->features);
    free(classifier->scores);
}

bt_tape_needs bt_classifier_needs(const bt_classifier *classifier) {
    return (bt_tape_needs){
        .history = frames_end(classifier, classifier->config.window_frames + 1) +
                   2 * classifier->reach + 2,
        .margin = frames_end(classifier, 1) + classifier->reach,
    };
}

int64_t bt_classifier_lag(const bt_classifier *classifier) {
    const bt_classifier_config *config = &classifier->config;
    return frames_end(classifier, config->window_frames + config->stride_frames) +
           classifier->reach + classifier->segmenters->min_duration +
           classifier->segmenters->merge_gap;
}

double bt_classifier_stride(const bt_classifier *classifier) {
    return (double)classifier->config.stride_frames * classifier->config.mel.hop *
           classifier->rate_hz / classifier->config.mel.rate_hz;
}

/* Windows whose frames end within the resampler's reach of one another fall due together. */
size_t bt_classifier_most_events(const bt_classifier *classifier) {
    size_t windows = (size_t)((classifier->reach + 1) / bt_classifier_stride(classifier)) + 3;
    return BT_MOST_EVENTS_PER_SPAN * classifier->labels * windows;
}

int64_t bt_classifier_due(const bt_classifier *classifier) {
    int64_t end_frame = classifier->next_window_frame + classifier->config.window_frames;
    return frames_end(classifier, end_frame) + classifier->reach;
}

/* Brings these frames to hand. They are computed only now, so a shut gate saves them too. */
static void compute_frames(bt_classifier *classifier, const bt_tape *tape, int64_t first,
                           int64_t end) {
    const bt_filterbank_config *mel = &classifier->config.mel;
    int64_t kept = BT_MAX(0, classifier->end_frame - first);
    if (kept)
        memmove(classifier->frames,
                classifier->frames + (first - classifier->first_frame) * mel->bands,
                kept * mel->bands * sizeof(float));

    int64_t batch = batch_frames(classifier);
    for (int64_t frame = first + kept; frame < end; frame += batch) {
        int64_t frames = BT_MIN(batch, end - frame);
        const float *samples = bt_tape_at(tape, frame_start(classifier, frame));
        if (classifier->resampler) {
            bt_resampler_run(classifier->resampler, samples, frame * mel->hop,
                             frames_span(classifier, frames), classifier->resampled);
            samples = classifier->resampled;
        }
        float *rows = classifier->frames + (frame - first) * mel->bands;
        if (takes_waveform(classifier)) {
            memcpy(rows, samples, frames * sizeof(float));
        } else {
            bt_filterbank_run(classifier->filterbank, samples, frames, rows);
            bt_decibels(rows, frames * mel->bands, rows);
        }
    }
    classifier->first_frame = first;
    classifier->end_frame = end;
}

static bt_status score_frames(bt_classifier *classifier, const bt_tape *tape, int64_t first,
                              int64_t end) {
    const bt_classifier_config *config = &classifier->config;
    compute_frames(classifier, tape, first, end);
    const float *input = classifier->features;
    if (takes_waveform(classifier)) {
        int64_t missing = config->window_frames - (end - first);
        memset(classifier->frames + (end - first), 0, missing * sizeof(float));
        if (config->spectrograms)
            bt_spectrograms_run(config->spectrograms, classifier->frames, classifier->features);
        else
            input = classifier->frames;
    } else {
        bt_status status =
            bt_features(classifier->frames, (int32_t)(end - first), config->window_frames,
                        config->mel.bands, classifier->heard_bands, classifier->features);
        if (status) return status;
    }
    return bt_model_run(config->model, input, config->output, classifier->scores);
}

static bool holds_a_label(const bt_classifier *classifier) {
    for (size_t label = 0; label < classifier->labels; label++)
        if (classifier->scores[label] >= classifier->segmenters[label].threshold) return true;
    return false;
}

/* From 0 to 1, by a hash of a position and of the sample there. The position alone would choose the
 * same windows in every file. */
static double draw(const bt_tape *tape, int64_t position) {
    uint32_t sample_bits;
    memcpy(&sample_bits, bt_tape_at(tape, position), sizeof sample_bits);
    uint64_t hash = (uint64_t)position + ((uint64_t)sample_bits << 31);
    for (int round = 0; round < 3; round++) hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15u + 1;
    return (double)(hash >> 11) / 0x1p53;
}

/* Judges the frames [first, end), which stand for the audio up to the position `until`. */
static bt_status run_window(bt_classifier *classifier, const bt_tape *tape, int64_t first,
                            int64_t end, int64_t until, bt_sink *sink) {
    const bt_classifier_config *config = &classifier->config;
    classifier->next_window_frame = first + config->stride_frames;
    classifier->covered_frames = end;
    bt_span span = {
        .known_at = tape->end,
        .start = frame_start(classifier, first),
        .end = BT_MIN(until, tape->end),
        .next_start = frame_start(classifier, classifier->next_window_frame),
    };

    bt_tally *tally = &classifier->tally;
    bool open = !classifier->gate || bt_detector_may_have_heard(classifier->gate, span.start);
    bool wanted = open && !classifier->shedding;
    bool audited = !open && !classifier->shedding && draw(tape, span.start) < config->audit_share;
    if (wanted || audited) {
        bt_status status = score_frames(classifier, tape, first, end);
        if (status) return status;
    }
    tally->classified += wanted;
    tally->shed += open && !wanted;
    tally->gated += !open;
    tally->audited += audited;
    tally->missed += audited && holds_a_label(classifier);

    for (size_t label = 0; label < classifier->labels; label++) {
        span.score = wanted ? classifier->scores[label] : -INFINITY;
        if (!bt_segmenter_skip(&classifier->segmenters[label], span.score))
            bt_segmenter_observe(&classifier->segmenters[label], &span, sink);
    }
    return BT_OK;
}

/* Runs the windows that are due by `position`. */
static bt_status run_due(bt_classifier *classifier, const bt_tape *tape, int64_t position,
                         bt_sink *sink) {
    bt_status status = BT_OK;
    while (!status && bt_classifier_due(classifier) <= position) {
        int64_t first = classifier->next_window_frame,
                end = first + classifier->config.window_frames;
        status = run_window(classifier, tape, first, end, frame_start(classifier, end), sink);
    }
    return status;
}

bt_status bt_classifier_advance(bt_classifier *classifier, const bt_tape *tape, bt_sink *sink) {
    return run_due(classifier, tape, tape->end, sink);
}

bt_status bt_classifier_finish(bt_classifier *classifier, const bt_tape *sealed, bt_sink *sink) {
    bt_status status = run_due(classifier, sealed, sealed->end + classifier->reach, sink);

    const bt_classifier_config *config = &classifier->config;
    int64_t covered = classifier->covered_frames, frames = BT_MAX(covered, 1);
    for (int64_t step = config->window_frames; step > 0; step /= 2)
        while (frames_end(classifier, frames + step) <= sealed->end) frames += step;
    /* A last window of log-mel frames reaches back over real audio. That of a waveform is padded,
     * as its model's own tools would pad it. */
    int64_t first = BT_MAX(0, frames - config->window_frames), least = 1;
    if (takes_waveform(classifier) && covered) {
        first = classifier->next_window_frame;
        least += (int64_t)(LEAST_LAST_WINDOW_SHARE * config->window_frames);
    }
    if (!status && frames - covered >= least)
        status = run_window(classifier, sealed, first, frames, sealed->end, sink);

    for (size_t label = 0; label < classifier->labels; label++)
        bt_segmenter_close(&classifier->segmenters[label], sealed->end, sink);
    return status;
}

void bt_classifier_restart(bt_classifier *classifier) {
    classifier->first_frame = classifier->end_frame = 0;
    classifier->next_window_frame = classifier->covered_frames = 0;
    for (size_t label = 0; label < classifier->labels; label++)
        bt_segmenter_reset(&classifier->segmenters[label]);
}
