/* Smoothing, decibels, the noise floor, and a model's features. */

/* Summed afresh each time: a running sum would leave a loud call's rounding in the quiet after. */
static void moving_mean(const float *values, size_t count, size_t stride, int32_t terms,
                        float *restrict means) {
    const float share = 1.0f / (float)terms;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec sum = load(values + i);
        for (int32_t k = 1; k < terms; k++) sum += load(values + i + k * stride);
        store(means + i, sum * share);
    }
    for (; i < count; i++) {
        float sum = values[i];
        for (int32_t k = 1; k < terms; k++) sum += values[i + k * stride];
        means[i] = sum * share;
    }
}

/* Splits off the exponent, leaving m between sqrt(1/2) and sqrt(2). Then
 * ln m = 2 atanh(s) with s = (m - 1) / (m + 1), whose series is within 1e-5 dB after three terms.
 */
INLINE vec to_decibels(vec power) {
    const int32_t root_half_bits = 0x3f3504f3;
    const float db_per_doubling = 3.01029996f, db_per_atanh = 8.68588964f;
    ivec bits = (ivec)greater(power, splat(BT_SILENCE_POWER)) - root_half_bits;
    vec exponent = __builtin_convertvector(bits >> 23, vec);
    vec m = (vec)((bits & 0x7fffff) + root_half_bits);
    vec s = (m - 1.0f) / (m + 1.0f), s2 = s * s;
    vec series = s * (1.0f + s2 * (1.0f / 3 + s2 * (1.0f / 5)));
    return exponent * db_per_doubling + series * db_per_atanh;
}

static void decibels(const float *power, size_t count, float *level_db) {
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES) store(level_db + i, to_decibels(load(power + i)));
    /* The tail goes through the same arithmetic, so a value's place never changes its result. */
    vec tail = {0};
    memcpy(&tail, power + whole, (count - whole) * sizeof *power);
    store_first(level_db + whole, to_decibels(tail), count - whole);
}

/* A row's last vector spills into the next row. So it goes first, and the others overwrite that. */
static void follow_floor(bt_floor *floor, const float *level_db, int32_t rows, float *height_db) {
    const int32_t bands = floor->bands;
    const vec rise = splat(floor->rise_db), fall = splat(-floor->fall_db);
    for (int32_t band = (bands - 1) / LANES * LANES; band >= 0; band -= LANES) {
        vec floor_db = load(floor->level_db + band);
        vec least = load(floor->least_db + band), most = load(floor->most_db + band);
        for (int32_t row = 0; row < rows; row++) {
            vec level = load(level_db + row * bands + band);
            store(height_db + row * bands + band, level - floor_db);
            ivec steps = (floor_db > BT_ABOVE_SILENCE_DB) & (level > BT_ABOVE_SILENCE_DB);
            floor_db += choose(steps, choose(level > floor_db, rise, fall), splat(0));
            least = lesser(least, level);
            most = greater(most, level);
        }
        store(floor->level_db + band, floor_db);
        store(floor->least_db + band, least);
        store(floor->most_db + band, most);
    }
}

static void reduce_narrow_rows(const float *values, int32_t rows, int32_t width,
                               float *restrict greatest, float *restrict sums) {
    for (int32_t row = 0; row < rows; row++) greatest[row] = sums[row] = values[row * width];
    for (int32_t i = 1; i < width; i++) {
        for (int32_t row = 0; row < rows; row++) {
            greatest[row] = BT_MAX(greatest[row], values[row * width + i]);
            sums[row] += values[row * width + i];
        }
    }
}

static void reduce_rows(const float *values, int32_t rows, int32_t width, float *greatest,
                        float *sums) {
    if (width < LANES) {
        reduce_narrow_rows(values, rows, width, greatest, sums);
        return;
    }
    /* A row's last vector overlaps the one before, and the sum must not count those lanes twice. */
    int32_t last = width - LANES;
    vec fresh;
    for (int lane = 0; lane < LANES; lane++) fresh[lane] = lane >= (LANES - width % LANES) % LANES;

    for (int32_t first = 0; first < rows; first += LANES) {
        int32_t count = BT_MIN(LANES, rows - first);
        vec most[LANES], total[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            const float *row = values + (first + BT_MIN(lane, count - 1)) * width;
            most[lane] = load(row + last);
            total[lane] = most[lane] * fresh;
            for (int32_t i = 0; i < last; i += LANES) {
                most[lane] = greater(most[lane], load(row + i));
                total[lane] += load(row + i);
            }
        }
        transpose(most);
        for (int lane = 1; lane < LANES; lane++) most[0] = greater(most[0], most[lane]);
        store_first(greatest + first, most[0], count);
        store_first(sums + first, sum_each(total), count);
    }
}

/* The lower median of LANES bands, by bisection: to 1/1024 of their range, with no sorting. */
INLINE vec column_medians(const float *level_db, int32_t frames, size_t bands) {
    vec low = load(level_db), high = low;
    for (int32_t frame = 1; frame < frames; frame++) {
        vec level = load(level_db + frame * bands);
        low = lesser(low, level);
        high = greater(high, level);
    }
    for (int halving = 0; halving < 9; halving++) {
        vec middle = (low + high) * 0.5f;
        ivec at_most = {0};
        for (int32_t frame = 0; frame < frames; frame++)
            at_most -= load(level_db + frame * bands) <= middle;
        ivec reached = at_most >= (frames + 1) / 2;
        high = choose(reached, middle, high);
        low = choose(reached, low, middle);
    }
    return (low + high) * 0.5f;
}

/* Stores a[0], b[0], a[1], b[1] and so on. */
INLINE void store_interleaved(float *to, vec a, vec b) {
#if LANES == 4
    store(to, SHUFFLE(a, b, 0, 4, 1, 5));
    store(to + LANES, SHUFFLE(a, b, 2, 6, 3, 7));
#else
    store(to, SHUFFLE(a, b, 0, 8, 1, 9, 2, 10, 3, 11));
    store(to + LANES, SHUFFLE(a, b, 4, 12, 5, 13, 6, 14, 7, 15));
#endif
}

#define LEAST_FEATURE_DB (-40.0f)

INLINE vec limit_feature(vec db) { return lesser(greater(db, splat(LEAST_FEATURE_DB)), splat(56)); }

static void features(const float *level_db, int32_t frames, int32_t window_frames, int32_t bands,
                     int32_t heard_bands, float *features) {
    float medians[BT_MAX_BANDS], overall = 0;
    for (int32_t band = 0; band < bands; band += LANES)
        store(medians + band, column_medians(level_db + band, frames, bands));
    for (int32_t band = 0; band < heard_bands; band++) overall += medians[band];
    overall /= (float)heard_bands;

    for (int32_t frame = 0; frame < window_frames; frame++, features += BT_FEATURE_PLANES * bands) {
        const float *row = frame < frames ? level_db + frame * bands : medians;
        for (int32_t band = 0; band < heard_bands; band += LANES) {
            vec level = load(row + band);
            store_interleaved(features + BT_FEATURE_PLANES * band, limit_feature(level - overall),
                              limit_feature(level - load(medians + band)));
        }
        for (int32_t band = heard_bands; band < bands; band++) {
            features[BT_FEATURE_PLANES * band] = LEAST_FEATURE_DB;
            features[BT_FEATURE_PLANES * band + 1] = 0;
        }
    }
}

static void powers_of_two(float *values, size_t count, float scale) {
    for (size_t i = 0; i < count; i += LANES)
        store(values + i,
              power_of_two(lesser(greater(load(values + i) * scale, splat(-126)), splat(126))));
}

static void quantize(const float *values, size_t count, float scale, int32_t zero_point,
                     int8_t *restrict quantized) {
    /* Shifted to be positive, where the cast's truncation rounds to nearest. */
    const float steps_per_unit = 1 / scale, shift = (float)zero_point + 128.5f;
    for (size_t i = 0; i < count; i++) {
        float shifted = values[i] * steps_per_unit + shift;
        quantized[i] = (int8_t)((int32_t)BT_CLAMP(shifted, 0.0f, 255.0f) - 128);
    }
}
