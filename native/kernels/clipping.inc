/* Clips a spectrogram against each of its frames, and against what came before in each band. */

/* The least of many noisy heights lies about this far below their middle. */
#define VALLEY_BIAS_DB 3.0f
#define TROUGH_BIAS_DB 4.0f
/* A machine's tone that is clear of the noise holds its level. Overlapping horseshoe bats do not,
 * so their background is set low. */
#define CLEAR_OF_NOISE_DB 12.0f
#define FLUTTER_DB 3.0f
/* A brief burst has a rougher spectrum than steady noise, so it counts for more. */
#define BURST_WEIGHT 1.12f

/* The median of LANES rows, by bisection, to half a decibel. */
INLINE vec row_medians(const vec *columns, int32_t bands) {
    vec median = splat(48);
    for (float step = 32; step >= 0.5f; step /= 2) {
        ivec below = {0};
#pragma GCC unroll 4
        for (int32_t band = 0; band < bands; band++) below -= columns[band] < median;
        median += choose(below > bands / 2, splat(-step), splat(step));
    }
    return median;
}

/* With one row in each lane, since the valley is found by walking up the bands. */
INLINE void find_backgrounds(bt_clipper *clipper, const float *height_db, int32_t rows) {
    const int32_t bands = clipper->bands;
    vec columns[BT_MAX_BANDS], backgrounds[BT_MAX_BANDS];
    for (int32_t band = 0; band < bands; band += LANES) {
        vec block[LANES], tones = load(clipper->tone_db + band);
        for (int lane = 0; lane < LANES; lane++)
            block[lane] = load(height_db + BT_MIN(lane, rows - 1) * bands + band) + tones;
        transpose(block);
        memcpy(columns + band, block, sizeof block);
    }
    vec median = row_medians(columns, bands), valley = splat(INFINITY);
    for (int32_t band = 0; band < bands; band++) {
        int32_t low = BT_MAX(band - 1, 0), high = BT_MIN(band + 1, bands - 1);
        vec here = (columns[low] + columns[band] + columns[high]) * (1.0f / 3);
        vec climb =
            choose(here - 2 * VALLEY_BIAS_DB > valley, splat(clipper->climb_db[band]), splat(0));
        valley = lesser(valley + climb, here);
        backgrounds[band] = greater(median, valley + VALLEY_BIAS_DB) * BURST_WEIGHT;
    }
    for (int32_t band = 0; band < bands; band += LANES) {
        vec block[LANES];
        for (int lane = 0; lane < LANES; lane++)
            block[lane] = backgrounds[BT_MIN(band + lane, bands - 1)];
        transpose(block);
        for (int lane = 0; lane < LANES; lane++)
            store(clipper->background_db[lane] + band, block[lane]);
    }
}

static void clip(bt_clipper *clipper, const float *height_db, int32_t rows) {
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    find_backgrounds(clipper, height_db, rows);
    const int32_t bands = clipper->bands;
    const float edge_db = clipper->edge_db, drop_db = clipper->drop_db;
    const float echo_decay_db = clipper->echo_decay_db, held_decay_db = clipper->held_decay_db;
    for (int32_t band = 0; band < bands; band += LANES) {
        vec echo = load(clipper->echo_db + band), held = load(clipper->held_db + band);
        vec trough = load(clipper->trough_db + band),
            last_trough = load(clipper->last_trough_db + band);
        for (int32_t row = 0; row < rows; row++) {
            vec height = load(height_db + row * bands + band);
            trough = lesser(trough, height);
            vec steady = lesser(trough, last_trough);
            steady = lesser(steady + TROUGH_BIAS_DB,
                            greater(steady - FLUTTER_DB, splat(CLEAR_OF_NOISE_DB)));
            vec background = greater(load(clipper->background_db[row] + band), steady);
            ivec stands_out = height > greater(background + edge_db, held - drop_db);
            bytes pixels = __builtin_convertvector(stands_out & 1, bytes);
            memcpy(clipper->pixels[row] + band, &pixels, sizeof pixels);
            store(clipper->background_db[row] + band, background);
            store(clipper->echo_before_db[row] + band, echo);
            echo = greater(echo - echo_decay_db, height);
            held = greater(held - held_decay_db, height);
        }
        store(clipper->echo_db + band, echo);
        store(clipper->held_db + band, held);
        store(clipper->trough_db + band, trough);
    }
}
