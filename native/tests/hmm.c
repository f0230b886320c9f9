/* The hidden Markov model, against the forward algorithm in double precision, at any size. */
#include "check.h"

static float *random_floats(size_t count, uint64_t *seed) {
    float *values = new_floats(count);
    for (size_t i = 0; i < count; i++) values[i] = (float)(0.1 + next_random(seed));
    return values;
}

static double log_density(const bt_hmm *hmm, int32_t state, const float *frame) {
    double total = hmm->log_scales[state];
    for (int32_t row = state * hmm->dimensions; row < (state + 1) * hmm->dimensions; row++) {
        double value = -hmm->offsets[row];
        for (int32_t i = 0; i < hmm->dimensions; i++)
            value += (double)hmm->whitening[row * hmm->dimensions + i] * frame[i];
        total -= value * value / 2;
    }
    return total;
}

static void check_one_size(uint64_t seed) {
    int32_t states = (int32_t)pow(BT_MAX_STATES + 1, next_random(&seed)),
            width = bt_hmm_width(states);
    int32_t dimensions = (int32_t)pow(BT_MAX_DIMENSIONS + 1, next_random(&seed));
    size_t count = 1 + (size_t)(100 * next_random(&seed));
    float *chances = random_floats((1 + 2 * states) * width, &seed), *transitions = chances + width;
    float *arrivals = transitions + states * width;
    for (int32_t from = 0; from < states; from++)
        for (int32_t to = 0; to < states; to++)
            arrivals[to * width + from] = transitions[from * width + to];
    float *whitening = random_floats(states * dimensions * dimensions, &seed);
    for (int32_t i = 0; i < states * dimensions * dimensions; i++)
        whitening[i] *= (float)(i % dimensions <= i / dimensions % dimensions) / (float)dimensions;
    float *offsets = random_floats(states * dimensions, &seed),
          *log_scales = random_floats(states, &seed);
    float *frames = random_floats(count * dimensions, &seed),
          *beliefs = random_floats(count * width, &seed);
    bt_hmm hmm = {states,   dimensions, chances, transitions,
                  arrivals, whitening,  offsets, log_scales};

    bool begins[101] = {true};
    double uniforms[101], found, expected = 0, before[BT_MAX_STATES], now[BT_MAX_STATES];
    begins[count / 2] = true;
    CHECK(bt_hmm_filter(&hmm, frames, begins, count, beliefs, &found) == BT_OK);
    for (size_t frame = 0; frame < count; frame++) {
        double total = 0;
        for (int32_t to = 0; to < states; to++) {
            double chance = begins[frame] ? chances[to] : 0;
            for (int32_t from = 0; from < states && !begins[frame]; from++)
                chance += before[from] * transitions[from * width + to];
            total += now[to] = chance * exp(log_density(&hmm, to, frames + frame * dimensions));
        }
        for (int32_t state = 0; state < states; state++)
            CHECK_NEAR(beliefs[frame * width + state], before[state] = now[state] / total, 1e-4);
        expected += log(total);
        uniforms[frame] = frame % 3 ? next_random(&seed) : nextafter(1, 0);
    }
    CHECK_NEAR(found, expected, 1e-3);

    int32_t path[101];
    CHECK(bt_hmm_trace(&hmm, beliefs, begins, uniforms, count, path) == BT_OK);
    for (size_t frame = 0; frame < count; frame++) CHECK(beliefs[frame * width + path[frame]] > 0);
    hmm.states = BT_MAX_STATES + 1;
    CHECK(bt_hmm_filter(&hmm, frames, begins, count, beliefs, &found) == BT_BAD_ARGUMENT);
    float *allocated[] = {chances, whitening, offsets, log_scales, frames, beliefs};
    for (size_t i = 0; i < sizeof allocated / sizeof *allocated; i++) free(allocated[i]);
}

void test_hmm(int rounds) {
    for (int round = 1; round <= rounds; round++) check_one_size(round * 0x9e3779b97f4a7c15u);
}
