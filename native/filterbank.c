#include "kernels/kernels.h"

static double to_mel(double hz) { return log1p(hz / 700); }
static double from_mel(double mel) { return 700 * expm1(mel); }

static double edge_hz(const bt_filterbank_config *config, int32_t edge) {
    if (config->shape == BT_BANDS_EVEN)
        return config->low_hz + (config->high_hz - config->low_hz) * edge / config->bands;
    if (config->shape == BT_BANDS_OCTAVES)
        return config->low_hz * pow(config->high_hz / config->low_hz, (double)edge / config->bands);
    double low = to_mel(config->low_hz), high = to_mel(config->high_hz);
    return from_mel(low + (high - low) * edge / (config->bands + 1));
}

/* Appends one band's weights, each times `scale`. */
static bt_band design_band(const bt_filterbank_config *config, int32_t index, double scale,
                           float *weights) {
    if (config->shape == BT_BANDS_BINS) {
        *weights = (float)scale;
        return (bt_band){index, 1};
    }
    double bins_per_hz = (double)config->frame_size / config->rate_hz;
    double low = edge_hz(config, index) * bins_per_hz;
    double next = edge_hz(config, index + 1) * bins_per_hz;
    bool flat = config->shape != BT_BANDS_MEL;
    double high = flat ? next : edge_hz(config, index + 2) * bins_per_hz;

    int32_t first = (int32_t)floor(low + 0.5), end = (int32_t)ceil(high + 0.5);
    end = BT_MIN(end, config->frame_size / 2 + 1);
    for (int32_t bin = first; bin < end; bin++) {
        double weight = flat ? fmin(high, bin + 0.5) - fmax(low, bin - 0.5)
                             : fmin((bin - low) / (next - low), (high - bin) / (high - next));
        *weights++ = (float)(fmax(weight, 0) * scale);
    }
    return (bt_band){first, end - first};
}

static bt_filterbank *allocate(const bt_filterbank_config *config, size_t weights) {
    bt_filterbank *bank = calloc(1, sizeof *bank);
    if (!bank) return NULL;
    int32_t size = config->frame_size, bins = size / 2 + 1;
    bank->kernels = bt_spectral_kernels_best();
    bank->config = *config;
    bank->first_bin = bins;
    bank->window = bt_allocate_aligned(size * sizeof(float));
    bank->bands = calloc(config->bands, sizeof *bank->bands);
    bank->weights = calloc(weights, sizeof(float));
    bank->bin_power = bt_allocate_aligned(bins * bank->kernels->lanes * sizeof(float));
    if (bt_fft_init(&bank->fft, size / 2, bank->kernels->lanes) && bank->window && bank->bands &&
        bank->weights && bank->bin_power)
        return bank;
    bt_filterbank_destroy(bank);
    return NULL;
}

static void set_band(bt_filterbank *bank, int32_t index, bt_band band) {
    bank->bands[index] = band;
    bank->first_bin = BT_MIN(bank->first_bin, band.first_bin);
    bank->end_bin = BT_MAX(bank->end_bin, band.first_bin + band.bins);
}

bt_status bt_filterbank_create(const bt_filterbank_config *config, bt_filterbank **created) {
    *created = NULL;
    int32_t most_bands = config->shape == BT_BANDS_BINS ? config->frame_size / 2 : BT_MAX_BANDS;
    if (!bt_is_band(config->low_hz, config->high_hz, config->rate_hz) ||
        !bt_is_frame_size(config->frame_size) || !bt_within(config->hop, 1, BT_MAX_FRAME_SIZE) ||
        !bt_within(config->padding, 0, config->frame_size - 4) ||
        !bt_within(config->bands, 1, most_bands) ||
        !bt_within(config->shape, BT_BANDS_EVEN, BT_BANDS_BINS) ||
        (config->shape == BT_BANDS_OCTAVES && !(config->low_hz >= 1)))
        return BT_BAD_ARGUMENT;

    int32_t size = config->frame_size;
    /* A bin lies in two bands at most, and each band may reach into one more at each end. */
    bt_filterbank *bank = allocate(config, 2 * (size / 2 + 1 + config->bands));
    if (!bank) return BT_NO_MEMORY;

    int32_t length = size - config->padding;
    for (int32_t i = 0; i < length; i++)
        bank->window[i] = (float)(0.5 - 0.5 * cos(2 * BT_PI * i / length));

    /* Twice for the negative frequencies, and a quarter because the kernel's bins are doubled. */
    double window_energy = 0.375 * length, scale = 2 / (4 * size * window_energy);
    float *weights = bank->weights;
    for (int32_t i = 0; i < config->bands; i++) {
        set_band(bank, i, design_band(config, i, scale, weights));
        weights += bank->bands[i].bins;
    }
    *created = bank;
    return BT_OK;
}

bt_status bt_filterbank_create_real(const bt_plane_config *plane, int32_t bands,
                                    bt_filterbank **created) {
    int32_t bins = plane->frame_size / 2 + 1;
    bt_filterbank_config config = {
        .frame_size = plane->frame_size, .hop = plane->hop, .bands = bands};
    bt_filterbank *bank = *created = allocate(&config, (size_t)bands * bins);
    if (!bank) return BT_NO_MEMORY;
    bank->sums_real_parts = true;
    memcpy(bank->window, plane->window, plane->frame_size * sizeof(float));

    float *weights = bank->weights;
    for (int32_t i = 0; i < bands; i++) {
        const float *row = plane->weights + (size_t)i * bins;
        int32_t first = 0, end = bins;
        while (end > 0 && row[end - 1] == 0) end--;
        while (first < end && row[first] == 0) first++;
        set_band(bank, i, (bt_band){first, end - first});
        /* Half, because the kernel's bins are doubled. */
        for (int32_t bin = first; bin < end; bin++) *weights++ = row[bin] / 2;
    }
    return BT_OK;
}

void bt_filterbank_destroy(bt_filterbank *bank) {
    if (!bank) return;
    bt_fft_release(&bank->fft);
    free(bank->window);
    free(bank->bands);
    free(bank->weights);
    free(bank->bin_power);
    free(bank);
}

void bt_filterbank_run(bt_filterbank *bank, const float *samples, size_t frames, float *power) {
    size_t lanes = bank->kernels->lanes;
    for (size_t first = 0; first < frames; first += lanes)
        bank->kernels->filterbank(bank, samples + first * bank->config.hop,
                                  (int32_t)BT_MIN(lanes, frames - first),
                                  power + first * bank->config.bands);
}

int32_t bt_filterbank_heard_bands(const bt_filterbank *bank, int32_t from_hz) {
    const bt_filterbank_config *config = &bank->config;
    int32_t heard = config->bands, edges_past = config->shape == BT_BANDS_MEL;
    while (from_hz < config->rate_hz && heard > 1 &&
           edge_hz(config, heard + edges_past) > from_hz / 2.0)
        heard--;
    return heard;
}
