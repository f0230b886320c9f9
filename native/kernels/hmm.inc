/* A hidden Markov model's densities, with a frame in each lane, and its forward step, with a state.
 */

enum { GROUPS = BT_HMM_BLOCK_LANES, ROWS_TOGETHER = LANES == 16 ? 4 : 2 };

/* Below these shares of the whole, a density or a belief can change no later one, since no
 * transition is less likely than 1e-12. Dropping them avoids subnormal numbers. */
#define LEAST_LOG_DENSITY (-50.0f)
#define LEAST_BELIEF 1e-20f

/* Adds the squares of a few whitened values. Several rows share each load of the frames. */
INLINE void add_squares(const float *whitening, const float *offsets, int32_t dimensions,
                        int32_t first, int32_t rows, vec (*frames)[GROUPS], vec totals[GROUPS]) {
    vec values[ROWS_TOGETHER][GROUPS];
    for (int32_t row = 0; row < rows; row++)
        for (int group = 0; group < GROUPS; group++)
            values[row][group] = splat(-offsets[first + row]);
    for (int32_t column = 0; column < first + rows; column++)
        for (int32_t row = 0; row < rows; row++)
            for (int group = 0; group < GROUPS; group++)
                values[row][group] +=
                    frames[column][group] * whitening[(first + row) * dimensions + column];
    for (int32_t row = 0; row < rows; row++)
        for (int group = 0; group < GROUPS; group++)
            totals[group] += values[row][group] * values[row][group];
}

static double densities(const bt_hmm *hmm, const float *frames, int32_t count, float *rows) {
    const int32_t dimensions = hmm->dimensions, states = hmm->states, width = bt_hmm_width(states);
    vec columns[BT_MAX_DIMENSIONS][GROUPS], logs[BT_MAX_STATES][GROUPS], best[GROUPS];
    for (int32_t frame = 0; frame < GROUPS * LANES; frame++)
        for (int32_t i = 0; i < dimensions; i++)
            ((float *)columns[i])[frame] = frames[BT_MIN(frame, count - 1) * dimensions + i];

    for (int group = 0; group < GROUPS; group++) best[group] = splat(-FLT_MAX);
    for (int32_t state = 0; state < states; state++) {
        const float *whitening = hmm->whitening + state * dimensions * dimensions;
        const float *offsets = hmm->offsets + state * dimensions;
        vec totals[GROUPS] = {0};
        int32_t row = 0;
        for (; row < dimensions % ROWS_TOGETHER; row++)
            add_squares(whitening, offsets, dimensions, row, 1, columns, totals);
        for (; row < dimensions; row += ROWS_TOGETHER)
            add_squares(whitening, offsets, dimensions, row, ROWS_TOGETHER, columns, totals);
        for (int group = 0; group < GROUPS; group++) {
            logs[state][group] =
                greater(hmm->log_scales[state] - totals[group] * 0.5f, splat(-FLT_MAX));
            best[group] = greater(best[group], logs[state][group]);
        }
    }

    double total = 0;
    for (int32_t first = 0, group = 0; first < count; first += LANES, group++) {
        int32_t frames_here = BT_MIN(LANES, count - first);
        for (int32_t lane = 0; lane < frames_here; lane++) total += best[group][lane];
        for (int32_t state = 0; state < width; state += LANES) {
            vec block[LANES];
            for (int32_t i = 0; i < LANES; i++) {
                vec gap =
                    state + i < states ? logs[state + i][group] - best[group] : splat(-FLT_MAX);
                vec density = power_of_two(greater(gap, splat(LEAST_LOG_DENSITY)) * 1.44269504f);
                block[i] = choose(gap > LEAST_LOG_DENSITY, density, splat(0));
            }
            transpose(block);
            for (int32_t lane = 0; lane < frames_here; lane++)
                store(rows + (first + lane) * width + state, block[lane]);
        }
    }
    return total;
}

static float advance(const bt_hmm *hmm, const float *before, float *belief) {
    const int32_t width = bt_hmm_width(hmm->states);
    const float *rows[BT_MAX_STATES];
    float shares[BT_MAX_STATES];
    int32_t alive = 1;
    rows[0] = hmm->first;
    shares[0] = 1;
    if (before) {
        alive = 0;
        for (int32_t state = 0; state < hmm->states; state++) {
            rows[alive] = hmm->transitions + state * width;
            shares[alive] = before[state];
            alive += before[state] > 0;
        }
    }
    /* Four sums at once, since each addition must wait for the one before it. */
    for (; alive % 4; alive++) {
        rows[alive] = hmm->first;
        shares[alive] = 0;
    }
    vec total = {0};
    for (int32_t state = 0; state < width; state += LANES) {
        vec sums[4] = {0};
        for (int32_t i = 0; i < alive; i += 4)
            for (int k = 0; k < 4; k++) sums[k] += load(rows[i + k] + state) * shares[i + k];
        vec joint = (sums[0] + sums[1] + (sums[2] + sums[3])) * load(belief + state);
        store(belief + state, joint);
        total += joint;
    }
    float evidence = 0;
    for (int lane = 0; lane < LANES; lane++) evidence += total[lane];
    for (int32_t state = 0; state < width; state += LANES) {
        vec share = load(belief + state) * (1 / evidence);
        store(belief + state, choose(share > LEAST_BELIEF, share, splat(0)));
    }
    return evidence;
}
