/* The tables and scratch space of an FFT. The transform itself is in kernels/fft.inc. */
#ifndef BT_FFT_H
#define BT_FFT_H

#include "common.h"

/* A complex transform of `points`, which also serves for twice as many real samples. */
typedef struct {
    int32_t points;
    float (*twiddles)[2]; /* exp(-i pi k / points), for k below 2 * points */
    int32_t *reversed;    /* where the transform leaves bin k */
    void *data;           /* `points` complex vectors */
} bt_fft;

/* Release it even when this fails. */
bool bt_fft_init(bt_fft *fft, int32_t points, int32_t lanes);
void bt_fft_release(bt_fft *fft);

#endif
