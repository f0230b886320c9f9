/* The Hilbert envelope of one band, by overlap-save. */
#include "kernels/kernels.h"

/* The band's edges are blurred by a Gaussian. That does not ring, and at this width its impulse
 * response has died away within the eighth of a frame that is dropped at each end. */
#define EDGE_SIGMA_BINS 4.0
#define EDGE_REACH_BINS 14

static double rising_edge(double bins_past_edge) {
    return 0.5 * erfc(-bins_past_edge / (EDGE_SIGMA_BINS * sqrt(2)));
}

bt_status bt_envelope_create(const bt_envelope_config *config, bt_envelope **created) {
    *created = NULL;
    int32_t size = config->frame_size;
    if (!bt_is_band(config->low_hz, config->high_hz, config->rate_hz) || !bt_is_frame_size(size) ||
        !bt_is_power_of_two(config->hop) || config->hop > size / 4)
        return BT_BAD_ARGUMENT;

    bt_envelope *envelope = calloc(1, sizeof *envelope);
    if (!envelope) return BT_NO_MEMORY;
    double low = config->low_hz * size / config->rate_hz;
    double high = config->high_hz * size / config->rate_hz;
    /* Bin 0 is never used, so a microphone's DC offset is not heard. */
    int32_t first = BT_MAX(1, (int32_t)low - EDGE_REACH_BINS);
    int32_t end = BT_MIN(size / 2, (int32_t)high + EDGE_REACH_BINS + 1);
    int32_t points = bt_power_of_two_from(BT_MAX(end - first, size / config->hop), 8, size);

    envelope->kernels = bt_spectral_kernels_best();
    envelope->config = *config;
    envelope->band = (bt_band){first, end - first};
    envelope->gains = calloc(end - first, sizeof(float));
    if (!envelope->gains || !bt_fft_init(&envelope->forward, size / 2, envelope->kernels->lanes) ||
        !bt_fft_init(&envelope->inverse, points, envelope->kernels->lanes)) {
        bt_envelope_destroy(envelope);
        return BT_NO_MEMORY;
    }

    /* Scaled so that the result is the band's mean square: half the squared envelope. */
    double scale = 1 / (sqrt(2) * size);
    for (int32_t bin = first; bin < end; bin++) {
        double above_low = config->low_hz > 0 ? rising_edge(bin - low) : 1;
        envelope->gains[bin - first] = (float)(scale * (above_low - rising_edge(bin - high)));
    }
    *created = envelope;
    return BT_OK;
}

void bt_envelope_destroy(bt_envelope *envelope) {
    if (!envelope) return;
    bt_fft_release(&envelope->forward);
    bt_fft_release(&envelope->inverse);
    free(envelope->gains);
    free(envelope);
}

void bt_envelope_run(bt_envelope *envelope, const float *samples, size_t frames, float *power) {
    size_t lanes = envelope->kernels->lanes, stride = envelope->config.frame_size / 4 * 3;
    for (size_t first = 0; first < frames; first += lanes)
        envelope->kernels->envelope(envelope, samples + first * stride,
                                    (int32_t)BT_MIN(lanes, frames - first),
                                    power + first * stride / envelope->config.hop);
}
