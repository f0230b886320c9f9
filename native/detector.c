#include "detector.h"

/* The first floor is learnt from this much audio, which is then judged against it. */
#define LEARNING_S 1.0
#define BATCH_FRAMES (8 * BT_WIDEST_LANES)

static bool is_valid(const bt_detector_config *config) {
    bool judges_whole_calls = config->kind == BT_REGION || config->kind == BT_CLICK;
    if (judges_whole_calls && config->calls.max_duration_s > BT_LONGEST_WHOLE_CALL_S) return false;
    return bt_within(config->echo_decay_db_per_s, 0, 1e6) &&
           bt_within(config->min_mass_db, 0, 1e6) && bt_within(config->smoothing_s, 0, 1) &&
           bt_within(config->broadband_rejection, 0, 1) &&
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
    double smoothing_s = config->kind == BT_CLICK ? 0 : config->smoothing_s;
    detector->smoothing_rows = (int32_t)BT_MAX(1, lround(smoothing_s * rows_per_s));
    detector->learning_frames = (int32_t)ceil(
        (LEARNING_S * rows_per_s + detector->smoothing_rows - 1) / meter->rows_per_frame);

    /* Finishing just short of the time for learning takes one frame more. */
    size_t frames = BT_MAX(detector->learning_frames + 1, BATCH_FRAMES);
    size_t rows = frames * meter->rows_per_frame + detector->smoothing_rows;
    detector->power = calloc(rows * meter->bands, sizeof(float));
    detector->level_db = calloc(rows * meter->bands + BT_WIDEST_LANES, sizeof(float));
    detector->height_db = calloc(rows * meter->bands + BT_WIDEST_SPECTRAL_LANES, sizeof(float));
    bt_grid grid = {meter, rate_hz, detector->smoothing_rows};
    detector->finder = config->kind == BT_REGION  ? bt_regions_create(config, grid, identity)
                       : config->kind == BT_CLICK ? bt_clicks_create(config, grid, identity)
                                                  : bt_swells_create(config, grid, identity);
    bool allocated = detector->power && detector->level_db && detector->height_db &&
                     detector->finder && bt_meter_reserve(meter, frames);
    if (!allocated) return BT_NO_MEMORY;
    bt_detector_restart(detector, false);
    return BT_OK;
}

void bt_detector_release(bt_detector *detector) {
    bt_meter_release(&detector->meter);
    free(detector->power);
    free(detector->level_db);
    free(detector->height_db);
    free(detector->finder);
}

static int64_t learning_end(const bt_detector *detector) {
    return bt_meter_frame_end(&detector->meter, detector->learning_frames - 1);
}

bt_tape_needs bt_detector_needs(const bt_detector *detector) {
    int32_t frame_size = detector->meter.frame_size;
    return (bt_tape_needs){.history = learning_end(detector) + frame_size, .margin = frame_size};
}

int64_t bt_detector_lag(const bt_detector *detector) {
    return learning_end(detector) + detector->meter.frame_size + detector->finder->wait;
}

size_t bt_detector_most_events(const bt_detector *detector, int64_t step) {
    int64_t frames = detector->learning_frames +
                     (step + detector->finder->wait) / detector->meter.frame_stride + 2;
    return BT_MOST_EVENTS_PER_SPAN * frames * detector->meter.rows_per_frame;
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
    bt_rows judged = {detector->next_row,  rows,     detector->level_db,
                      detector->height_db, earliest, tape->end};
    detector->finder->judge(detector->finder, &judged, sink);
    detector->next_row += rows;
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
    detector->finder->finish(detector->finder, sealed->end, sink);
}

void bt_detector_restart(bt_detector *detector, bool keep_floor) {
    detector->floor_is_known &= keep_floor;
    detector->next_frame = detector->next_row = detector->power_rows = 0;
    detector->finder->reset(detector->finder);
}

bool bt_detector_may_have_heard(const bt_detector *detector, int64_t position) {
    return detector->next_row == 0 || detector->finder->may_have_heard(detector->finder, position);
}
