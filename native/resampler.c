/* A polyphase Kaiser-windowed sinc.
 *
 * It keeps no state: an output is a function of its index and of the input around it. So a
 * classifier resamples only the windows it runs, and knows to the sample when each is due, which a
 * streaming resampler with a delay of its own would not allow.
 */
#include "kernels/kernels.h"

#define SINC_WIDTH 40 /* in samples of the lower rate */
#define KAISER_BETA 7.2
/* Rates with no small common divisor use the nearest of this many offsets within a sample. */
#define MOST_PHASES 2048

static int32_t common_divisor(int32_t a, int32_t b) { return b ? common_divisor(b, a % b) : a; }

static double bessel_i0(double x) {
    double sum = 1, term = 1;
    for (int k = 1; term > 1e-9 * sum; k++) sum += term *= x * x / (4.0 * k * k);
    return sum;
}

static void design_filter(float *filter, int32_t taps, double offset, double cutoff) {
    double sum = 0;
    for (int32_t k = 0; k < taps; k++) {
        double time = k - (taps / 2 - 1) - offset, across = 2 * time / taps;
        double angle = BT_PI * cutoff * time;
        filter[k] = (float)((angle == 0 ? 1 : sin(angle) / angle) *
                            bessel_i0(KAISER_BETA * sqrt(fmax(0, 1 - across * across))));
        sum += filter[k];
    }
    /* Every phase passes DC alike, or an offset would come out as a tone. */
    for (int32_t k = 0; k < taps; k++) filter[k] = (float)(filter[k] / sum);
}

bt_status bt_resampler_create(int32_t from_hz, int32_t to_hz, bt_resampler **created) {
    *created = NULL;
    if (!bt_is_rate(from_hz) || !bt_is_rate(to_hz)) return BT_BAD_ARGUMENT;

    bt_resampler *resampler = calloc(1, sizeof *resampler);
    if (!resampler) return BT_NO_MEMORY;
    double cutoff = fmin(1, (double)to_hz / from_hz);
    int32_t shared = common_divisor(from_hz, to_hz);
    int32_t taps = BT_WIDEST_LANES * (int32_t)ceil(SINC_WIDTH / cutoff / BT_WIDEST_LANES);
    int32_t phases = BT_MIN(to_hz / shared, (int32_t)ceil(MOST_PHASES * cutoff));
    *resampler = (bt_resampler){
        .kernels = bt_kernels_best(),
        .step = from_hz / shared,
        .divisor = to_hz / shared,
        .taps = taps,
        .phases = phases,
        .filters = bt_allocate_aligned((phases + 1) * taps * sizeof(float)),
    };
    if (!resampler->filters) {
        bt_resampler_destroy(resampler);
        return BT_NO_MEMORY;
    }
    for (int32_t phase = 0; phase <= phases; phase++)
        design_filter(resampler->filters + phase * taps, taps, (double)phase / phases, cutoff);
    *created = resampler;
    return BT_OK;
}

void bt_resampler_destroy(bt_resampler *resampler) {
    if (!resampler) return;
    free(resampler->filters);
    free(resampler);
}

int32_t bt_resampler_reach(const bt_resampler *resampler) { return resampler->taps / 2; }

void bt_resampler_run(const bt_resampler *resampler, const float *samples, int64_t first,
                      size_t count, float *resampled) {
    int64_t remainder = first % resampler->divisor * resampler->step % resampler->divisor;
    resampler->kernels->resample(resampler, samples, (int32_t)remainder, count, resampled);
}
