#include "kernels/kernels.h"

/* A filter's start has died away, to about 95 dB down, after this many periods of its cut-off. */
#define SETTLING_PERIODS 2.5
/* Any lower, and single precision would make the high-pass noisy. */
#define LOWEST_CYCLES_PER_SAMPLE 0.001
/* Each row holds about this many independent values, so that noise peaks alike in any band. */
#define SAMPLES_PER_ROW 64

/* A second-order Butterworth section. */
static bt_biquad design(double cycles_per_sample, bool high_pass) {
    double k = tan(BT_PI * cycles_per_sample), scale = 1 / (1 + sqrt(2) * k + k * k);
    return (bt_biquad){
        .gain = (float)(high_pass ? scale : k * k * scale),
        .middle = high_pass ? -2 : 2,
        .feedback = {(float)(2 * (k * k - 1) * scale), (float)((1 - sqrt(2) * k + k * k) * scale)},
    };
}

bt_status bt_teager_create(const bt_teager_config *config, bt_teager **created) {
    *created = NULL;
    if (!bt_is_band(config->low_hz, config->high_hz, config->rate_hz)) return BT_BAD_ARGUMENT;
    bt_teager *teager = calloc(1, sizeof *teager);
    if (!teager) return BT_NO_MEMORY;
    double low = BT_CLAMP(config->low_hz / config->rate_hz, LOWEST_CYCLES_PER_SAMPLE, 0.45);
    double high = BT_MAX(config->high_hz / config->rate_hz, 1.1 * low);
    teager->kernels = bt_spectral_kernels_best();
    teager->high_pass = design(low, true);

    teager->has_low_pass = high < 0.45;
    if (teager->has_low_pass) teager->low_pass = design(high, false);

    /* A lag hears best the frequency whose period is four times as long. */
    bt_teager_layout *layout = &teager->layout;
    layout->first_lag = bt_power_of_two_from(1 / (8 * high), 1, 128);
    layout->lags = 1;
    while (layout->lags < BT_MAX_LAGS && layout->first_lag << layout->lags <= 1 / (4 * low))
        layout->lags++;
    layout->hop =
        bt_power_of_two_from(SAMPLES_PER_ROW * 0.35 / (high - low), SAMPLES_PER_ROW, 1024);
    int32_t settling = (int32_t)(SETTLING_PERIODS / BT_MIN(low, 0.5 - low));
    layout->margin = (settling + (layout->first_lag << layout->lags)) / 16 * 16 + 16;
    layout->stride = (4 * layout->margin / layout->hop + 1) * layout->hop;

    size_t frame_size = layout->stride + 2 * layout->margin;
    teager->filtered = bt_allocate_aligned(frame_size * teager->kernels->lanes * sizeof(float));
    if (!teager->filtered) {
        free(teager);
        return BT_NO_MEMORY;
    }
    *created = teager;
    return BT_OK;
}

void bt_teager_destroy(bt_teager *teager) {
    if (!teager) return;
    free(teager->filtered);
    free(teager);
}

bt_teager_layout bt_teager_layout_of(const bt_teager *teager) { return teager->layout; }

void bt_teager_run(bt_teager *teager, const float *samples, size_t frames, float *peaks,
                   int32_t *offsets) {
    const bt_teager_layout *layout = &teager->layout;
    size_t lanes = teager->kernels->lanes, values = layout->stride / layout->hop * layout->lags;
    for (size_t first = 0; first < frames; first += lanes)
        teager->kernels->teager(teager, samples + first * layout->stride,
                                (int32_t)BT_MIN(lanes, frames - first), peaks + first * values,
                                offsets + first * values);
}
