/* The kernels that have a frame in each lane: the table SPECTRAL_KERNELS, named
 * KERNELS_NAME. */
#include "vector.inc"

#include "clipping.inc"
#include "fft.inc"
#include "hmm.inc"
#include "teager.inc"

INLINE vec squared_magnitude(cvec z) { return z.re * z.re + z.im * z.im; }

/* Writes each frame's lane of the first `count` vectors to that frame's row. */
INLINE void store_rows(vec values[LANES], int32_t count, int32_t frames, float *rows,
                       size_t width) {
    for (int32_t i = count; i < LANES; i++) values[i] = (vec){0};
    transpose(values);
    for (int32_t frame = 0; frame < frames; frame++)
        store_first(rows + frame * width, values[frame], count);
}

static void filterbank(bt_filterbank *bank, const float *samples, int32_t frames, float *power) {
    const bt_fft fft = bank->fft;
    const bt_band *bands = bank->bands;
    const int32_t band_count = bank->config.bands;
    transform_real(&fft, samples, bank->config.hop, frames, bank->window);

    vec *bin_power = bank->bin_power;
    const bool real = bank->sums_real_parts;
    const size_t first_pair = BT_MIN(bank->first_bin, fft.points + 1 - bank->end_bin);
    const size_t last_pair = BT_MIN(bank->end_bin, fft.points / 2);
    for (size_t bin = first_pair; bin <= last_pair; bin++) {
        real_halves halves = halves_at(fft, bin);
        cvec low = add(halves.even, halves.odd), high = subtract(halves.even, halves.odd);
        bin_power[bin] = real ? low.re : squared_magnitude(low);
        bin_power[fft.points - bin] = real ? high.re : squared_magnitude(high);
    }

    const float *weight = bank->weights;
    for (int32_t first = 0; first < band_count; first += LANES) {
        int32_t count = BT_MIN(LANES, band_count - first);
        vec sums[LANES];
        for (int32_t i = 0; i < count; i++) {
            bt_band band = bands[first + i];
            vec sum = {0};
            for (int32_t k = 0; k < band.bins; k++)
                sum += bin_power[band.first_bin + k] * *weight++;
            sums[i] = sum;
        }
        store_rows(sums, count, frames, power + first, band_count);
    }
}

/* Keeping only the band's positive frequencies gives its analytic signal. Moving them down to 0 Hz
 * leaves the magnitude as it was, and lets a smaller inverse transform decimate it for free. */
static void envelope(bt_envelope *envelope, const float *samples, int32_t frames, float *power) {
    const bt_fft forward = envelope->forward, inverse = envelope->inverse;
    const bt_band band = envelope->band;
    const int32_t frame_size = envelope->config.frame_size, stride = frame_size / 4 * 3;
    transform_real(&forward, samples, stride, frames, NULL);

    /* Conjugating turns the forward transform into the inverse, up to a sign that is squared. */
    cvec *analytic = inverse.data;
    const float *gains = envelope->gains;
    for (int32_t k = 0; k < band.bins; k++) {
        real_halves halves = halves_at(forward, band.first_bin + k);
        cvec bin = add(halves.even, halves.odd);
        analytic[k] = (cvec){bin.re * gains[k], bin.im * -gains[k]};
    }
    memset(analytic + band.bins, 0, (inverse.points - band.bins) * sizeof *analytic);
    transform(&inverse);

    const int32_t hops = stride / envelope->config.hop;
    const int32_t points_per_hop = inverse.points / 4 * 3 / hops;
    const int32_t *place = inverse.reversed + inverse.points / 8;
    for (int32_t first = 0; first < hops; first += LANES) {
        int32_t count = BT_MIN(LANES, hops - first);
        vec sums[LANES];
        for (int32_t i = 0; i < count; i++) {
            vec sum = {0};
            for (int32_t k = 0; k < points_per_hop; k++)
                sum += squared_magnitude(analytic[*place++]);
            sums[i] = sum * (1.0f / (float)points_per_hop);
        }
        store_rows(sums, count, frames, power + first, hops);
    }
}

const bt_spectral_kernels SPECTRAL_KERNELS = {KERNELS_NAME, LANES, filterbank, envelope,
                                              teager,       clip,  densities,  advance};
