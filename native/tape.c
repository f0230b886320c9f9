#include "tape.h"

static void fill(float *samples, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++) samples[i] = value;
}

bool bt_tape_init(bt_tape *tape, bt_tape_needs needs, int64_t step) {
    tape->kernels = bt_kernels_best();
    tape->needs = needs;
    /* Room for the history twice, so that sliding it back costs at most one copy a sample. */
    tape->capacity = 2 * (needs.history + needs.margin) + step;
    tape->samples = calloc(tape->capacity, sizeof(float));
    bt_tape_clear(tape);
    return tape->samples;
}

void bt_tape_release(bt_tape *tape) { free(tape->samples); }

void bt_tape_clear(bt_tape *tape) {
    tape->first = -tape->needs.margin;
    tape->end = 0;
}

void bt_tape_append(bt_tape *tape, const void *samples, bt_sample_format format, size_t stride,
                    int64_t count) {
    if (tape->end + count + tape->needs.margin - tape->first > tape->capacity) {
        int64_t kept_from = tape->end - tape->needs.history;
        memmove(tape->samples, bt_tape_at(tape, kept_from), tape->needs.history * sizeof(float));
        tape->first = kept_from;
    }
    float *appended = tape->samples + (tape->end - tape->first);
    tape->kernels->to_float(samples, format, stride, count, appended);
    if (tape->end == 0) fill(tape->samples, tape->needs.margin, appended[0]);
    tape->end += count;
}

void bt_tape_seal(bt_tape *tape) {
    float *after = tape->samples + (tape->end - tape->first);
    fill(after, tape->needs.margin, after[-1]);
}
