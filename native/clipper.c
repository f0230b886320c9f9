#include "clipper.h"

/* Reverberation lingers longer than a single echo. */
#define HELD_DECAY_SHARE 0.33
/* At the greatest rejection, a sound whose spectrum rises no faster than this is broadband. */
#define STEEPEST_DB_PER_OCTAVE 20
/* A steady tone lifts the floor for no more than this many bands on each side. */
#define TONE_REACH 4

void bt_clipper_init(bt_clipper *clipper, const bt_detector_config *config, const bt_grid *grid) {
    const bt_meter *meter = grid->meter;
    double rows_per_s = bt_grid_rows_per_s(grid);
    clipper->kernels = bt_spectral_kernels_best();
    clipper->bands = meter->bands;
    clipper->edge_db = (float)(config->threshold_db - config->hysteresis_db);
    clipper->drop_db = (float)config->drop_db;
    clipper->echo_decay_db = (float)(config->echo_decay_db_per_s / rows_per_s);
    clipper->held_decay_db = (float)(clipper->echo_decay_db * HELD_DECAY_SHARE);
    clipper->longest_rows =
        (int32_t)(config->calls.max_duration_s * rows_per_s) + grid->smoothing_rows;
    for (int32_t band = 0; band < meter->bands; band++) {
        double octaves = log2(1 + 1 / (band + meter->low_hz / meter->band_width_hz));
        clipper->climb_db[band] =
            (float)(config->broadband_rejection * STEEPEST_DB_PER_OCTAVE * octaves);
    }
}

void bt_clipper_reset(bt_clipper *clipper) {
    clipper->rows_to_review = 0;
    for (int32_t band = 0; band < BT_MAX_BANDS; band++)
        clipper->echo_db[band] = clipper->held_db[band] = clipper->trough_db[band] = BT_SILENCE_DB;
}

/* A tone hides what a drop of rain adds to its bands, which must not pass for a valley. */
static void review(bt_clipper *clipper, const float *level_db, const float *height_db) {
    const int32_t last = clipper->bands - 1;
    float floor_db[BT_MAX_BANDS];
    for (int32_t band = 0; band <= last; band++) floor_db[band] = level_db[band] - height_db[band];
    for (int32_t band = 0; band <= last; band++) {
        float below_db = floor_db[band], above_db = below_db;
        for (int32_t step = 1; step <= TONE_REACH; step++) {
            below_db = BT_MIN(below_db, floor_db[BT_MAX(band - step, 0)]);
            above_db = BT_MIN(above_db, floor_db[BT_MIN(band + step, last)]);
        }
        clipper->tone_db[band] = floor_db[band] - BT_MAX(below_db, above_db);
    }
    /* Not in the loop, where GCC 12 at -O3 puts these two copies in the wrong order. */
    memcpy(clipper->last_trough_db, clipper->trough_db, sizeof clipper->trough_db);
    memcpy(clipper->trough_db, height_db, clipper->bands * sizeof(float));
    clipper->rows_to_review = clipper->longest_rows + clipper->longest_rows / 8;
}

int32_t bt_clipper_run(bt_clipper *clipper, const float *level_db, const float *height_db,
                       int32_t rows) {
    if (!clipper->rows_to_review) review(clipper, level_db, height_db);
    rows = BT_MIN(BT_MIN(rows, clipper->kernels->lanes), clipper->rows_to_review);
    clipper->kernels->clip(clipper, height_db, rows);
    clipper->rows_to_review -= rows;
    return rows;
}
