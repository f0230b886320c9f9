#include "detector.h"

/* The first floor is learnt from this much audio, which is then judged against it. */
#define LEARNING_S 1.0
#define BATCH_FRAMES (8 * BT_WIDEST_LANES)

static bool is_valid(const bt_detector_config *config) {
    return bt_within(config->smoothing_s, 0, 1) && bt_within(config->broadband_rejection, 0, 1) &&
           bt_within(config->floor_percentile, 1, 99) &&
           bt_within(config->floor_rise_db_per_s, 0.001, 100) &&
           bt_within(config->threshold_db, 0, 200) && bt_within(config->hysteresis_db, 0, 200) &&
           config->drop_db > 0 && bt_call_config_is_valid(&config->calls);
}

bt_status bt_detector_init(bt_detector *detector, const bt_detector_config *config, int32_t rate_hz,
                           bt_event identity) {
    bt_meter *meter = &detector->meter;
    bt_status status = is_valid(config) ? bt_meter_init(meter, config, rate_hz) : BT_BAD_ARGUMENT;
    if (status) return status;

    double rows_per_s = (double)rate_hz / meter->hop;
    bt_floor_init(&detector->floor, meter->bands, config->floor_percentile,
                  config->floor_rise_db_per_s / rows_per_s);
    bt_segmenter_init(&detector->segmenter, &config->calls, rate_hz, identity);
    detector->segmenter.threshold = (float)config->threshold_db;
    detector->segmenter.hysteresis = (float)config->hysteresis_db;
    detector->segmenter.drop = (float)config->drop_db;
    /* A lone band is its own mean, and would reject itself. */
    detector->broadband_rejection = meter->bands > 1 ? (float)config->broadband_rejection : 0;
    detector->smoothing_rows = (int32_t)BT_MAX(1, lround(config->smoothing_s * rows_per_s));
    detector->learning_frames = (int32_t)ceil(
        (LEARNING_S * rows_per_s + detector->smoothing_rows - 1) / meter->rows_per_frame);

    /* Finishing just short of the time for learning takes one frame more. */
    size_t frames = BT_MAX(detector->learning_frames + 1, BATCH_FRAMES);
    size_t rows = frames * meter->rows_per_frame + detector->smoothing_rows;
    detector->power = calloc(rows * meter->bands, sizeof(float));
    detector->level_db = calloc(rows * meter->bands + BT_WIDEST_LANES, sizeof(float));
    detector->height_db = calloc(rows * meter->bands + BT_WIDEST_LANES, sizeof(float));
    detector->greatest_db = calloc(rows, sizeof(float));
    detector->total_db = calloc(rows, sizeof(float));
    bool allocated = detector->power && detector->level_db && detector->height_db &&
                     detector->greatest_db && detector->total_db;
    return allocated ? BT_OK : BT_NO_MEMORY;
}

void bt_detector_release(bt_detector *detector) {
    bt_meter_release(&detector->meter);
    free(detector->power);
    free(detector->level_db);
    free(detector->height_db);
    free(detector->greatest_db);
    free(detector->total_db);
}

static int64_t learning_end(const bt_detector *detector) {
    return bt_meter_frame_end(&detector->meter, detector->learning_frames - 1);
}

bt_tape_needs bt_detector_needs(const bt_detector *detector) {
    int32_t frame_size = detector->meter.frame_size;
    return (bt_tape_needs){.history = learning_end(detector) + frame_size, .margin = frame_size};
}

int64_t bt_detector_lag(const bt_detector *detector) {
    return learning_end(detector) + detector->meter.frame_size + detector->segmenter.min_duration +
           detector->segmenter.merge_gap;
}

size_t bt_detector_most_events(const bt_detector *detector, int64_t step) {
    int64_t frames = detector->learning_frames + step / detector->meter.frame_stride + 2;
    return BT_MOST_EVENTS_PER_SPAN * frames * detector->meter.rows_per_frame;
}

/* A call's frequencies are those of the bands that came at least half as far above the threshold as
 * its highest. The threshold alone would let chance peaks of noise widen them. */
static void find_extent(const bt_detector *detector, bt_event *call) {
    const bt_meter *meter = &detector->meter;
    const float *peak_db = detector->call_peak_db;
    float highest_db = peak_db[0];
    for (int32_t band = 1; band < meter->bands; band++)
        highest_db = BT_MAX(highest_db, peak_db[band]);
    float least_db = BT_MIN(highest_db, (highest_db + detector->segmenter.threshold) / 2);

    int32_t low = 0, high = meter->bands - 1;
    while (low < high && peak_db[low] < least_db) low++;
    while (high > low && peak_db[high] < least_db) high--;
    call->low_hz = (float)(meter->low_hz + low * meter->band_width_hz);
    call->high_hz = (float)(meter->low_hz + (high + 1) * meter->band_width_hz);
}

/* Hands one row to the segmenter, and gives each event that follows its frequencies. */
static void observe(bt_detector *restrict detector, const bt_span *span,
                    const float *restrict height_db, bt_sink *sink) {
    bt_segmenter *segmenter = &detector->segmenter;
    bool new_call = !segmenter->open;
    bt_event *event = sink->events + sink->count;
    bt_segmenter_observe(segmenter, span, sink);
    const bt_event *end = sink->events + sink->count;

    if (event < end && event->kind == BT_END) {
        find_extent(detector, event++);
        new_call = true;
    }
    if (!segmenter->sounding) return;
    if (new_call) memcpy(detector->call_peak_db, height_db, detector->meter.bands * sizeof(float));
    for (int32_t band = 0; band < detector->meter.bands; band++)
        detector->call_peak_db[band] = BT_MAX(detector->call_peak_db[band], height_db[band]);
    if (event < end) find_extent(detector, event);
}

/* Judges smoothed rows, of which nothing is known before `earliest` or after `latest`. */
static void judge(bt_detector *detector, int32_t rows, int64_t earliest, int64_t latest,
                  bt_sink *sink) {
    const bt_meter *meter = &detector->meter;
    bt_segmenter *segmenter = &detector->segmenter;
    float rejection_per_band = detector->broadband_rejection / (float)meter->bands;
    int32_t rows_after = detector->smoothing_rows - 1;
    int64_t origin = meter->row_origin + (int64_t)rows_after * meter->hop / 2;
    int64_t frame = (detector->next_row + rows_after) / meter->rows_per_frame;
    int64_t next_frames_row = (frame + 1) * meter->rows_per_frame - rows_after;

    for (int32_t i = 0; i < rows; i++) {
        int64_t row = detector->next_row + i;
        if (row == next_frames_row) {
            frame++;
            next_frames_row += meter->rows_per_frame;
        }
        /* The greatest height among the bands, less some of what they all share. */
        float shared_db = rejection_per_band * BT_MAX(detector->total_db[i], 0);
        float score = detector->greatest_db[i] - shared_db;
        if (bt_segmenter_skip(segmenter, score)) continue;

        int64_t start = origin + row * meter->hop, frame_end = bt_meter_frame_end(meter, frame);
        bt_span span = {
            .known_at = BT_CLAMP(frame_end, earliest, latest),
            .start = row ? start : 0,
            .end = start + meter->hop,
            .next_start = start + meter->hop,
            .score = score,
        };
        observe(detector, &span, detector->height_db + i * meter->bands, sink);
    }
    detector->next_row += rows;
}

/* Meters the next frames, and judges their rows but for the last `unused_rows`. */
static void analyse(bt_detector *detector, const bt_tape *tape, int32_t frames, int32_t unused_rows,
                    bt_sink *sink) {
    bt_meter *meter = &detector->meter;
    size_t bands = meter->bands;
    bt_meter_run(meter, tape, detector->next_frame, frames,
                 detector->power + detector->power_rows * bands);
    detector->next_frame += frames;
    detector->power_rows += frames * meter->rows_per_frame - unused_rows;
    int32_t rows = detector->power_rows - (detector->smoothing_rows - 1);
    if (rows <= 0) return;

    tape->kernels->moving_mean(detector->power, rows * bands, bands, detector->smoothing_rows,
                               detector->level_db);
    detector->power_rows -= rows;
    memmove(detector->power, detector->power + rows * bands,
            detector->power_rows * bands * sizeof(float));
    tape->kernels->decibels(detector->level_db, rows * bands, detector->level_db);

    int64_t earliest = detector->floor_is_known ? 0 : learning_end(detector);
    if (!detector->floor_is_known) bt_floor_learn(&detector->floor, detector->level_db, rows);
    detector->floor_is_known = true;
    bt_floor_subtract(&detector->floor, detector->level_db, rows, detector->height_db);
    tape->kernels->reduce_rows(detector->height_db, rows, meter->bands, detector->greatest_db,
                               detector->total_db);
    judge(detector, rows, earliest, tape->end, sink);
}

void bt_detector_advance(bt_detector *detector, const bt_tape *tape, bt_sink *sink) {
    int64_t ready = bt_meter_frames_within(&detector->meter, tape->end);
    if (!detector->floor_is_known) {
        if (ready < detector->learning_frames) return;
        analyse(detector, tape, detector->learning_frames, 0, sink);
    }
    while (detector->next_frame < ready) {
        int64_t frames = BT_MIN(BATCH_FRAMES, ready - detector->next_frame);
        analyse(detector, tape, (int32_t)frames, 0, sink);
    }
}

void bt_detector_finish(bt_detector *detector, const bt_tape *sealed, bt_sink *sink) {
    int32_t rows_per_frame = detector->meter.rows_per_frame;
    int64_t rows =
        bt_meter_rows_within(&detector->meter, sealed->end) - detector->next_frame * rows_per_frame;
    int64_t frames = (rows + rows_per_frame - 1) / rows_per_frame;
    /* Too little audio to learn from leaves a floor that the next stretch must not inherit. */
    bool floor_was_known = detector->floor_is_known;
    if (rows > 0)
        analyse(detector, sealed, (int32_t)frames, (int32_t)(frames * rows_per_frame - rows), sink);
    detector->floor_is_known = floor_was_known;
    if (detector->segmenter.open) find_extent(detector, &detector->segmenter.call);
    bt_segmenter_close(&detector->segmenter, sealed->end, sink);
}

void bt_detector_restart(bt_detector *detector, bool keep_floor) {
    detector->floor_is_known &= keep_floor;
    detector->next_frame = detector->next_row = detector->power_rows = 0;
    bt_segmenter_reset(&detector->segmenter);
}

bool bt_detector_may_have_heard(const bt_detector *detector, int64_t position) {
    const bt_segmenter *segmenter = &detector->segmenter;
    return detector->next_row == 0 || segmenter->open || segmenter->reported_until > position;
}
