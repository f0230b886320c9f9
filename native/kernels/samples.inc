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

static void resample(const bt_resampler *resampler, const float *samples, int32_t remainder,
                     size_t count, float *resampled) {
    const int32_t taps = resampler->taps, divisor = resampler->divisor;
    const int32_t whole_step = resampler->step / divisor, part_step = resampler->step % divisor;
    const float phases_per_part = (float)resampler->phases / (float)divisor;
    const float *input = samples - (taps / 2 - 1);

    for (size_t first = 0; first < count; first += LANES) {
        size_t outputs = BT_MIN(LANES, count - first);
        const float *inputs[LANES], *filters[LANES];
        for (size_t lane = 0; lane < LANES; lane++) {
            int32_t phase = (int32_t)((float)remainder * phases_per_part + 0.5f);
            inputs[lane] = input;
            filters[lane] = resampler->filters + phase * taps;
            /* Spare lanes repeat the last output, so that nothing past it is read. */
            if (first + lane + 1 < count) {
                remainder += part_step;
                int32_t carry = remainder >= divisor;
                remainder -= carry * divisor;
                input += whole_step + carry;
            }
        }
        vec sums[LANES] = {0};
        for (int32_t k = 0; k < taps; k += LANES)
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] += load(inputs[lane] + k) * load(filters[lane] + k);
        store_first(resampled + first, sum_each(sums), outputs);
    }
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
