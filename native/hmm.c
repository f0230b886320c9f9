#include "kernels/kernels.h"

int32_t bt_hmm_width(int32_t states) {
    return (states + BT_HMM_ROW_MULTIPLE - 1) / BT_HMM_ROW_MULTIPLE * BT_HMM_ROW_MULTIPLE;
}

static bool is_valid(const bt_hmm *hmm) {
    return bt_within(hmm->states, 1, BT_MAX_STATES) &&
           bt_within(hmm->dimensions, 1, BT_MAX_DIMENSIONS);
}

bt_status bt_hmm_filter(const bt_hmm *hmm, const float *frames, const bool *begins, size_t count,
                        float *beliefs, double *log_likelihood) {
    if (!is_valid(hmm) || (count && !begins[0])) return BT_BAD_ARGUMENT;
    const bt_spectral_kernels *kernels = bt_spectral_kernels_best();
    size_t width = bt_hmm_width(hmm->states), block = BT_HMM_BLOCK_LANES * kernels->lanes;
    /* Multiplying until the product nears underflow spares a logarithm for each frame. */
    double total = 0, product = 1;
    for (size_t frame = 0; frame < count; frame++) {
        float *belief = beliefs + frame * width;
        if (frame % block == 0)
            total += kernels->densities(hmm, frames + frame * hmm->dimensions,
                                        (int32_t)BT_MIN(block, count - frame), belief);
        product *= kernels->advance(hmm, begins[frame] ? NULL : belief - width, belief);
        if (product < 1e-200) {
            total += log(product);
            product = 1;
        }
    }
    *log_likelihood = total + log(product);
    return isfinite(*log_likelihood) ? BT_OK : BT_BAD_ARGUMENT;
}

/* The place at which the running total of some weights passes `left`, which is reduced by it. */
static int32_t pass(const float *weights, int32_t count, int32_t stride, double *left) {
    int32_t chosen = 0;
    for (int32_t place = 0; place < count; place += stride) {
        if (weights[place] <= 0) continue;
        chosen = place;
        if (*left < weights[place]) break;
        *left -= weights[place];
    }
    return chosen;
}

/* First a column of states, and then one of those: both walks are short, and the sums vectorise. */
static int32_t draw(const float *weights, int32_t width, double uniform) {
    enum { COLUMNS = BT_HMM_ROW_MULTIPLE };
    float columns[COLUMNS] = {0};
    for (int32_t state = 0; state < width; state += COLUMNS)
        for (int32_t i = 0; i < COLUMNS; i++) columns[i] += weights[state + i];
    double left = 0;
    for (int32_t i = 0; i < COLUMNS; i++) left += columns[i];
    left *= uniform;
    int32_t column = pass(columns, COLUMNS, 1, &left);
    return column + pass(weights + column, width, COLUMNS, &left);
}

static int32_t likeliest(const float *weights, int32_t states) {
    int32_t best = 0;
    for (int32_t state = 1; state < states; state++)
        if (weights[state] > weights[best]) best = state;
    return best;
}

bt_status bt_hmm_trace(const bt_hmm *hmm, const float *beliefs, const bool *begins,
                       const double *uniforms, size_t count, int32_t *states) {
    if (!is_valid(hmm)) return BT_BAD_ARGUMENT;
    int32_t width = bt_hmm_width(hmm->states);
    for (size_t frame = count; frame--;) {
        const float *weights = beliefs + frame * width;
        float joint[BT_MAX_STATES];
        if (frame + 1 < count && !begins[frame + 1]) {
            const float *onward = hmm->arrivals + states[frame + 1] * width;
            for (int32_t state = 0; state < width; state++)
                joint[state] = weights[state] * onward[state];
            weights = joint;
        }
        int32_t state =
            uniforms ? draw(weights, width, uniforms[frame]) : likeliest(weights, hmm->states);
        states[frame] = BT_MIN(state, hmm->states - 1);
    }
    return BT_OK;
}
