/* Converting and resampling audio. */

/* A larger sample could overflow a frame's power. */
#define LARGEST_SAMPLE 4294967296.0f

INLINE void convert(const void *samples, bt_sample_format format, size_t stride, size_t count,
                    float *restrict scaled) {
    const int16_t *shorts = samples;
    const int32_t *ints = samples;
    const float *floats = samples;
    switch (format) {
    case BT_INT16:
        for (size_t i = 0; i < count; i++) scaled[i] = (float)shorts[i * stride] * 0x1p-15f;
        break;
    case BT_INT32:
        for (size_t i = 0; i < count; i++) scaled[i] = (float)ints[i * stride] * 0x1p-31f;
        break;
    case BT_FLOAT32:
        for (size_t i = 0; i < count; i++)
            scaled[i] = fabsf(floats[i * stride]) <= LARGEST_SAMPLE ? floats[i * stride] : 0;
        break;
    }
}

static void to_float(const void *samples, bt_sample_format format, size_t stride, size_t count,
                     float *scaled) {
    /* The compiler vectorises the loops only where it knows the stride. */
    if (stride == 1)
        convert(samples, format, 1, count, scaled);
    else
        convert(samples, format, stride, count, scaled);
}

typedef struct {
    const float *input;
    int32_t remainder;
} resampling_place;

/* Spare lanes repeat the last output, so that nothing past it is read. */
INLINE vec resample_some(bt_resampler resampler, resampling_place *place, size_t outputs) {
    const int32_t divisor = resampler.divisor;
    const float phases_per_part = (float)resampler.phases / (float)divisor;
    const float *inputs[LANES], *filters[LANES];
    for (size_t lane = 0; lane < LANES; lane++) {
        int32_t phase = (int32_t)((float)place->remainder * phases_per_part + 0.5f);
        inputs[lane] = place->input;
        filters[lane] = resampler.filters + phase * resampler.taps;
        if (outputs == LANES || lane + 1 < outputs) {
            place->input += resampler.step / divisor;
            place->remainder += resampler.step % divisor;
            if (place->remainder >= divisor) place->remainder -= divisor, place->input++;
        }
    }

    vec sums[LANES] = {0};
    for (int32_t first = 0; first < resampler.taps; first += BT_WIDEST_LANES)
        for (int32_t k = 0; k < BT_WIDEST_LANES; k += LANES)
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] += load(inputs[lane] + first + k) * load(filters[lane] + first + k);
    return sum_each(sums);
}

static void resample(const bt_resampler *given, const float *samples, int32_t remainder,
                     size_t count, float *resampled) {
    const bt_resampler resampler = *given;
    resampling_place place = {samples - (resampler.taps / 2 - 1), remainder};
    for (; count >= LANES; count -= LANES, resampled += LANES)
        store(resampled, resample_some(resampler, &place, LANES));
    if (count) store_first(resampled, resample_some(resampler, &place, count), count);
}

static void extremes(const float *values, size_t count, float *least, float *greatest) {
    vec low = splat(values[0]), high = low;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        low = lesser(low, load(values + i));
        high = greater(high, load(values + i));
    }
    for (; i < count; i++) {
        low = lesser(low, splat(values[i]));
        high = greater(high, splat(values[i]));
    }
    *least = low[0];
    *greatest = high[0];
    for (int lane = 1; lane < LANES; lane++) {
        *least = BT_MIN(*least, low[lane]);
        *greatest = BT_MAX(*greatest, high[lane]);
    }
}
