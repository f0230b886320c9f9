/* The hot loops. They are written once, in the .inc files, and compiled for each instruction set.
 *
 * The spectral kernels put one frame in each vector lane. Lanes never mix, so a frame's result
 * does not depend on its neighbours in the batch, nor therefore on the size of the audio blocks.
 */
#ifndef BT_KERNELS_H
#define BT_KERNELS_H

#include "../fft.h"

enum { BT_WIDEST_LANES = 8 };

typedef struct bt_kernels bt_kernels;

typedef struct {
    int32_t first_bin, bins;
} bt_band;

struct bt_filterbank {
    const bt_kernels *kernels;
    bt_filterbank_config config;
    bt_fft fft;
    float *window;
    bt_band *bands;
    float *weights;  /* of each band's bins, band after band */
    void *bin_power; /* a vector for each bin */
};

struct bt_envelope {
    const bt_kernels *kernels;
    bt_envelope_config config;
    bt_fft forward, inverse;
    bt_band band;
    float *gains; /* of the band's bins */
};

struct bt_resampler {
    const bt_kernels *kernels;
    int32_t step, divisor; /* outputs lie step / divisor input samples apart */
    int32_t taps, phases;
    float *filters; /* [phases + 1][taps] */
};

struct bt_kernels {
    const char *name;
    int32_t lanes;
    /* These two take from 1 to `lanes` frames. */
    void (*filterbank)(bt_filterbank *, const float *samples, int32_t frames, float *power);
    void (*envelope)(bt_envelope *, const float *samples, int32_t frames, float *power);
    void (*resample)(const bt_resampler *, const float *samples, int32_t remainder, size_t count,
                     float *resampled);
    /* Takes every `stride`th sample. */
    void (*to_float)(const void *samples, bt_sample_format format, size_t stride, size_t count,
                     float *scaled);
    /* means[i] is the mean of values[i + k * stride] for k below `terms`. */
    void (*moving_mean)(const float *values, size_t count, size_t stride, int32_t terms,
                        float *means);
    void (*decibels)(const float *power, size_t count, float *level_db);
    /* The greatest value and the sum of each row. */
    void (*reduce_rows)(const float *values, int32_t rows, int32_t width, float *greatest,
                        float *sums);
    void (*features)(const float *level_db, int32_t frames, int32_t window_frames, int32_t bands,
                     int32_t heard_bands, float *features);
    void (*quantize)(const float *values, size_t count, float scale, int32_t zero_point,
                     int8_t *quantized);
};

/* BT_BASELINE_ONLY lets the tests reach the baseline kernels on a newer processor. */
#if defined(__x86_64__) && !defined(BT_BASELINE_ONLY)
#define BT_HAS_AVX2_KERNELS
extern const bt_kernels bt_kernels_avx2;
#endif

/* The fastest kernels that this processor can run. */
const bt_kernels *bt_kernels_best(void);

#endif
