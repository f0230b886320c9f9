/* One channel's recent samples, as floats. Every stage reads its frames from here, so none of them
 * buffers audio, and frames lie on a grid that blocks of any size fill alike.
 *
 * Positions count from the start of the stretch of unbroken audio. Before it and after it, the
 * tape holds the nearest sample: zeros would turn a microphone's DC offset into a click.
 */
#ifndef BT_TAPE_H
#define BT_TAPE_H

#include "kernels/kernels.h"

typedef struct {
    int64_t history; /* how far back from the newest sample stages read */
    int64_t margin;  /* how far they read beyond either end of the stretch */
} bt_tape_needs;

typedef struct {
    const bt_kernels *kernels;
    bt_tape_needs needs;
    float *samples;
    int64_t capacity;
    int64_t first; /* the position of samples[0] */
    int64_t end;
} bt_tape;

/* `step` is the most that will be appended at once. */
bool bt_tape_init(bt_tape *tape, bt_tape_needs needs, int64_t step);
void bt_tape_release(bt_tape *tape);
void bt_tape_clear(bt_tape *tape);
void bt_tape_append(bt_tape *tape, const void *samples, bt_sample_format format, size_t stride,
                    int64_t count);

/* Fills the margin after the last sample. */
void bt_tape_seal(bt_tape *tape);

static inline const float *bt_tape_at(const bt_tape *tape, int64_t position) {
    return tape->samples + (position - tape->first);
}

#endif
