/* The hot loops. They are written once, in the .inc files, and compiled for each instruction set.
 *
 * The spectral kernels put one frame in each vector lane. Lanes never mix, so a frame's result
 * does not depend on its neighbours in the batch, nor therefore on the size of the audio blocks.
 */
#ifndef BT_KERNELS_H
#define BT_KERNELS_H

#include "../fft.h"

enum { BT_WIDEST_LANES = 8, BT_WIDEST_SPECTRAL_LANES = 16 };

enum { BT_HMM_BLOCK_LANES = 4, BT_HMM_ROW_MULTIPLE = BT_WIDEST_SPECTRAL_LANES };

typedef struct bt_kernels bt_kernels;
typedef struct bt_spectral_kernels bt_spectral_kernels;

typedef struct {
    int32_t first_bin, bins;
} bt_band;

struct bt_filterbank {
    const bt_spectral_kernels *kernels;
    bt_filterbank_config config;
    bt_fft fft;
    float *window;
    bt_band *bands;
    float *weights;             /* of each band's bins, band after band */
    void *bin_power;            /* a vector for each bin */
    int32_t first_bin, end_bin; /* of all the bands */
    bool sums_real_parts;       /* in place of power */
};

/* A filterbank with this window and these weights, which sums the real parts of the bins. */
bt_status bt_filterbank_create_real(const bt_plane_config *plane, int32_t bands,
                                    bt_filterbank **created);

struct bt_envelope {
    const bt_spectral_kernels *kernels;
    bt_envelope_config config;
    bt_fft forward, inverse;
    bt_band band;
    float *gains; /* of the band's bins */
};

/* gain * (1 + middle / z + 1 / z^2) / (1 + feedback[0] / z + feedback[1] / z^2) */
typedef struct {
    float gain, middle, feedback[2];
} bt_biquad;

struct bt_teager {
    const bt_spectral_kernels *kernels;
    bt_teager_layout layout;
    bt_biquad high_pass, low_pass;
    bool has_low_pass;
    void *filtered; /* a vector for each sample of a frame */
};

struct bt_resampler {
    const bt_kernels *kernels;
    int32_t step, divisor; /* outputs lie step / divisor input samples apart */
    int32_t taps, phases;
    float *filters; /* [phases + 1][taps] */
};

typedef struct {
    const bt_kernels *kernels;
    int32_t bands;
    float quantile;
    float rise_db, fall_db; /* for each row */
    int64_t rows_per_check, rows_to_check, checks_to_lift;
    float level_db[BT_MAX_BANDS];
    float least_db[BT_MAX_BANDS], most_db[BT_MAX_BANDS]; /* since the last check */
    float lift_db[BT_MAX_BANDS]; /* the least since the last chance to lift */
} bt_floor;

typedef struct {
    const bt_spectral_kernels *kernels;
    int32_t bands, longest_rows, rows_to_review;
    float edge_db, drop_db;
    float echo_decay_db, held_decay_db; /* for each row */
    float climb_db[BT_MAX_BANDS];       /* by which a valley may rise under a sound */
    float tone_db[BT_MAX_BANDS];        /* by which a steady tone lifts the floor */
    float echo_db[BT_MAX_BANDS],
        held_db[BT_MAX_BANDS]; /* the peak height, fading fast and slowly */
    float trough_db[BT_MAX_BANDS], last_trough_db[BT_MAX_BANDS]; /* since a review, and before */

    /* Of the rows that were last clipped. */
    uint8_t pixels[BT_WIDEST_SPECTRAL_LANES][BT_MAX_BANDS]; /* 1 where it stands out */
    float background_db[BT_WIDEST_SPECTRAL_LANES][BT_MAX_BANDS],
        echo_before_db[BT_WIDEST_SPECTRAL_LANES][BT_MAX_BANDS];
} bt_clipper;

struct bt_spectral_kernels {
    const char *name;
    int32_t lanes;
    /* These take from 1 to `lanes` frames. */
    void (*filterbank)(bt_filterbank *, const float *samples, int32_t frames, float *power);
    void (*envelope)(bt_envelope *, const float *samples, int32_t frames, float *power);
    void (*teager)(bt_teager *, const float *samples, int32_t frames, float *peaks,
                   int32_t *offsets);
    void (*clip)(bt_clipper *, const float *height_db, int32_t rows);
    /* Takes up to BT_HMM_BLOCK_LANES * lanes frames. Writes each state's density as a share of the
     * greatest, and returns the sum of the logarithms of those. */
    double (*densities)(const bt_hmm *, const float *frames, int32_t count, float *rows);
    /* Turns a row of densities into beliefs, and returns what it divided them by. `before` is the
     * last row, or NULL. */
    float (*advance)(const bt_hmm *, const float *before, float *belief);
};

struct bt_kernels {
    void (*resample)(const bt_resampler *, const float *samples, int32_t remainder, size_t count,
                     float *resampled);
    /* Takes every `stride`th sample. */
    void (*to_float)(const void *samples, bt_sample_format format, size_t stride, size_t count,
                     float *scaled);
    /* means[i] is the mean of values[i + k * stride] for k below `terms`. */
    void (*moving_mean)(const float *values, size_t count, size_t stride, int32_t terms,
                        float *means);
    void (*decibels)(const float *power, size_t count, float *level_db);
    /* Makes each value 2 to the power of `scale` times itself. It runs on to a whole vector. */
    void (*powers_of_two)(float *values, size_t count, float scale);
    void (*extremes)(const float *values, size_t count, float *least, float *greatest);
    void (*follow_floor)(bt_floor *, const float *level_db, int32_t rows, float *height_db);
    /* The greatest value and the sum of each row. */
    void (*reduce_rows)(const float *values, int32_t rows, int32_t width, float *greatest,
                        float *sums);
    void (*features)(const float *level_db, int32_t frames, int32_t window_frames, int32_t bands,
                     int32_t heard_bands, float *features);
    void (*quantize)(const float *values, size_t count, float scale, int32_t zero_point,
                     int8_t *quantized);
};

/* The tests set this lower, to reach the narrower kernels on a newer processor. */
#ifndef BT_MOST_LANES
#ifdef __x86_64__
#define BT_MOST_LANES 16
#else
#define BT_MOST_LANES 4
#endif
#endif

extern const bt_kernels bt_kernels_avx2;
extern const bt_spectral_kernels bt_spectral_kernels_avx2, bt_spectral_kernels_avx512;

/* The fastest that this processor can run. Only the spectral kernels gain from AVX-512. */
const bt_kernels *bt_kernels_best(void);
const bt_spectral_kernels *bt_spectral_kernels_best(void);

#endif
