#include "kernels/kernels.h"

void bt_decibels(const float *power, size_t count, float *level_db) {
    bt_kernels_best()->decibels(power, count, level_db);
}

bt_status bt_features(const float *level_db, int32_t frames, int32_t window_frames, int32_t bands,
                      int32_t heard_bands, float *features) {
    if (!bt_within(heard_bands, 1, bands) || !bt_within(frames, 1, window_frames) ||
        window_frames > BT_MAX_WINDOW_FRAMES || !bt_within(bands, 1, BT_MAX_BANDS) ||
        bands % BT_WIDEST_LANES)
        return BT_BAD_ARGUMENT;
    bt_kernels_best()->features(level_db, frames, window_frames, bands, heard_bands, features);
    return BT_OK;
}
