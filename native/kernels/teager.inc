/* Teager-Kaiser energy. A recursive filter is serial in time, so here too each lane is a frame. */

/* Keeps the filters' states out of the slow subnormal numbers in digital silence. */
#define TINY_OFFSET 1e-9f

INLINE vec step_biquad(bt_biquad filter, vec state[2], vec sample) {
    vec scaled = sample * filter.gain, out = scaled + state[0];
    state[0] = scaled * filter.middle + state[1] - out * filter.feedback[0];
    state[1] = scaled - out * filter.feedback[1];
    return out;
}

INLINE void filter_pass(const bt_teager *teager, vec *sample, int32_t count, int32_t direction) {
    const bt_biquad high_pass = teager->high_pass, low_pass = teager->low_pass;
    const bool has_low_pass = teager->has_low_pass;
    const vec first = *sample - TINY_OFFSET;
    vec high_state[2] = {0}, low_state[2] = {0};
    for (int32_t i = 0; i < count; i++) {
        vec value = sample[i * direction] - first;
        if (has_low_pass) value = step_biquad(low_pass, low_state, value);
        sample[i * direction] = step_biquad(high_pass, high_state, value);
    }
}

static void teager(bt_teager *teager, const float *samples, int32_t frames, float *peaks,
                   int32_t *offsets) {
    const bt_teager_layout layout = teager->layout;
    const int32_t size = layout.stride + 2 * layout.margin, rows = layout.stride / layout.hop;
    vec *const filtered = teager->filtered;
    for (int32_t i = 0; i < size; i += LANES) {
        vec columns[LANES];
        for (int lane = 0; lane < LANES; lane++)
            columns[lane] = load(samples + BT_MIN(lane, frames - 1) * layout.stride + i);
        transpose(columns);
        memcpy(filtered + i, columns, sizeof columns);
    }
    /* Forwards and then backwards, which delays no frequency. */
    filter_pass(teager, filtered, size, 1);
    filter_pass(teager, filtered + size - 1, size, -1);

    for (int32_t row = 0; row < rows; row++) {
        const vec *x = filtered + layout.margin + row * layout.hop;
        for (int32_t k = 0; k < layout.lags; k++) {
            int32_t lag = layout.first_lag << k;
            vec peak = {0};
            ivec offset = {0};
            for (int32_t i = 0; i < layout.hop; i++) {
                vec energy = x[i] * x[i] - x[i - lag] * x[i + lag];
                ivec higher = energy > peak;
                peak = choose(higher, energy, peak);
                offset = (higher & i) | (~higher & offset);
            }
            for (int32_t frame = 0; frame < frames; frame++) {
                peaks[(frame * rows + row) * layout.lags + k] = peak[frame];
                offsets[(frame * rows + row) * layout.lags + k] = offset[frame];
            }
        }
    }
}
