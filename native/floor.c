/* The floor takes a small step up for each level above it and a larger one down for each below,
 * and so settles where the chosen share of levels lies beneath it. Steps are too slow for the start
 * or end of a downpour, so it also jumps when the level has stayed on one side of it: down after
 * one check, and up, since that might be a long call, only after ten.
 *
 * Digital silence, from a recorder that is starting or has dropped out, says nothing about the
 * background. No steps are taken in it or from it, and one check of noise lifts the floor out.
 */
#include "floor.h"

#define CHECKS_BEFORE_LIFTING 10
#define RISE_PER_CHECK_DB 1.0
#define LEAST_FLUTTER_DB 2.0f
#define MOST_LEVELS_LEARNT 65536
#define LOUDEST_DB 250.0f

void bt_floor_init(bt_floor *floor, int32_t bands, double percentile, double rise_db_per_row) {
    floor->kernels = bt_kernels_best();
    floor->bands = bands;
    floor->quantile = (float)(percentile / 100);
    floor->rise_db = (float)rise_db_per_row;
    floor->fall_db = (float)(rise_db_per_row * (100 - percentile) / percentile);
    floor->rows_per_check = (int64_t)ceil(RISE_PER_CHECK_DB / rise_db_per_row);
}

static int32_t count_at_most(const float *column, int32_t rows, int32_t stride, float limit_db) {
    int32_t count = 0;
    for (int32_t row = 0; row < rows; row++) count += column[row * stride] <= limit_db;
    return count;
}

static float column_quantile(const float *column, int32_t rows, int32_t stride, float quantile) {
    int32_t silent = count_at_most(column, rows, stride, BT_ABOVE_SILENCE_DB);
    if (2 * silent >= rows) return BT_SILENCE_DB;
    int32_t rank = silent + (int32_t)(quantile * (float)(rows - silent));

    float low = BT_SILENCE_DB, high = LOUDEST_DB;
    while (high - low > 0.05f) {
        float middle = (low + high) / 2;
        *(count_at_most(column, rows, stride, middle) > rank ? &high : &low) = middle;
    }
    return (low + high) / 2;
}

void bt_floor_learn(bt_floor *floor, const float *level_db, int32_t rows) {
    int32_t step = 1 + (int32_t)((int64_t)rows * floor->bands / MOST_LEVELS_LEARNT);
    for (int32_t band = 0; band < floor->bands; band++) {
        floor->level_db[band] = column_quantile(level_db + band, (rows - 1) / step + 1,
                                                step * floor->bands, floor->quantile);
        floor->least_db[band] = floor->lift_db[band] = LOUDEST_DB;
        floor->most_db[band] = BT_SILENCE_DB;
    }
    floor->rows_to_check = floor->rows_per_check;
    floor->checks_to_lift = CHECKS_BEFORE_LIFTING;
}

static void jump(bt_floor *floor) {
    bool lifting = --floor->checks_to_lift == 0;
    for (int32_t band = 0; band < floor->bands; band++) {
        float *level = &floor->level_db[band];
        float least = floor->least_db[band], most = floor->most_db[band];
        bool is_noise = least > BT_ABOVE_SILENCE_DB && most - least > LEAST_FLUTTER_DB;
        if (*level <= BT_ABOVE_SILENCE_DB && is_noise) *level = least + LEAST_FLUTTER_DB;
        *level = BT_MIN(*level, most);

        floor->lift_db[band] = BT_MIN(floor->lift_db[band], least);
        if (lifting) {
            *level = BT_MAX(*level, floor->lift_db[band]);
            floor->lift_db[band] = LOUDEST_DB;
        }
        floor->least_db[band] = LOUDEST_DB;
        floor->most_db[band] = BT_SILENCE_DB;
    }
    floor->rows_to_check = floor->rows_per_check;
    if (lifting) floor->checks_to_lift = CHECKS_BEFORE_LIFTING;
}

void bt_floor_subtract(bt_floor *floor, const float *level_db, int32_t rows, float *height_db) {
    for (int32_t done = 0, run; done < rows; done += run) {
        run = (int32_t)BT_MIN(rows - done, floor->rows_to_check);
        floor->kernels->follow_floor(floor, level_db + done * floor->bands, run,
                                     height_db + done * floor->bands);
        floor->rows_to_check -= run;
        if (floor->rows_to_check == 0) jump(floor);
    }
}
