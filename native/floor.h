/* The noise floor of each band: a low percentile of its level, followed as it changes. */
#ifndef BT_FLOOR_H
#define BT_FLOOR_H

#include "kernels/kernels.h"

void bt_floor_init(bt_floor *floor, int32_t bands, double percentile, double rise_db_per_row);

/* Starts afresh from level_db[rows][bands]. */
void bt_floor_learn(bt_floor *floor, const float *level_db, int32_t rows);

/* Follows level_db[rows][bands], and writes each level's height above the floor. Both arrays need
 * room for a vector after their last row. */
void bt_floor_subtract(bt_floor *floor, const float *level_db, int32_t rows, float *height_db);

#endif
