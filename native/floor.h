/* The noise floor of each band: a low percentile of its level, followed as it changes. */
#ifndef BT_FLOOR_H
#define BT_FLOOR_H

#include "common.h"

typedef struct {
    int32_t bands;
    float quantile;
    float rise_db, fall_db; /* for each row */
    int64_t rows_per_check, rows_to_check, checks_to_lift;
    float level_db[BT_MAX_BANDS];
    float least_db[BT_MAX_BANDS], most_db[BT_MAX_BANDS]; /* since the last check */
    float lift_db[BT_MAX_BANDS]; /* the least since the last chance to lift */
} bt_floor;

void bt_floor_init(bt_floor *floor, int32_t bands, double percentile, double rise_db_per_row);

/* Starts afresh from level_db[rows][bands]. */
void bt_floor_learn(bt_floor *floor, const float *level_db, int32_t rows);

/* Follows level_db[rows][bands], and turns each level into its height above the floor. */
void bt_floor_subtract(bt_floor *floor, float *level_db, int32_t rows);

#endif
