/* An in-place FFT of LANES frames at once: radix 4, decimation in frequency. */
typedef struct {
    vec re, im;
} cvec;

INLINE cvec add(cvec a, cvec b) { return (cvec){a.re + b.re, a.im + b.im}; }
INLINE cvec subtract(cvec a, cvec b) { return (cvec){a.re - b.re, a.im - b.im}; }
INLINE cvec times_minus_i(cvec a) { return (cvec){a.im, -a.re}; }

INLINE cvec rotate(cvec a, const float twiddle[2]) {
    float re = twiddle[0], im = twiddle[1];
    return (cvec){a.re * re - a.im * im, a.re * im + a.im * re};
}

/* Leaves bins 0, 2, 1 and 3, so that the whole transform ends in plain bit-reversed order. */
INLINE void butterfly(cvec *a, cvec *b, cvec *c, cvec *d) {
    cvec even_sum = add(*a, *c), even_difference = subtract(*a, *c);
    cvec odd_sum = add(*b, *d), odd_difference = times_minus_i(subtract(*b, *d));
    *a = add(even_sum, odd_sum);
    *b = subtract(even_sum, odd_sum);
    *c = add(even_difference, odd_difference);
    *d = subtract(even_difference, odd_difference);
}

/* The last three stages of a transform whose size is not a power of four. */
INLINE void butterfly_of_eight(cvec z[8]) {
    const float root_half = 0.70710678f;
    cvec low[4], high[4];
    for (int k = 0; k < 4; k++) {
        low[k] = add(z[k], z[k + 4]);
        high[k] = subtract(z[k], z[k + 4]);
    }
    high[1] = (cvec){(high[1].re + high[1].im) * root_half, (high[1].im - high[1].re) * root_half};
    high[2] = times_minus_i(high[2]);
    high[3] = (cvec){(high[3].im - high[3].re) * root_half, (high[3].re + high[3].im) * -root_half};
    butterfly(&low[0], &low[1], &low[2], &low[3]);
    butterfly(&high[0], &high[1], &high[2], &high[3]);
    for (int k = 0; k < 4; k++) {
        z[k] = low[k];
        z[k + 4] = high[k];
    }
}

static void transform(const bt_fft *fft) {
    cvec *const data = fft->data, *const end = data + fft->points;
    float (*const twiddles)[2] = fft->twiddles;
    size_t size = fft->points;
    for (size_t step = 2; size > 8; size /= 4, step *= 4) {
        size_t quarter = size / 4;
        for (cvec *z = data; z < end; z += size) {
            for (size_t k = 0; k < quarter; k++) {
                cvec a = z[k], b = z[k + quarter], c = z[k + 2 * quarter], d = z[k + 3 * quarter];
                butterfly(&a, &b, &c, &d);
                z[k] = a;
                z[k + quarter] = rotate(b, twiddles[2 * k * step]);
                z[k + 2 * quarter] = rotate(c, twiddles[k * step]);
                z[k + 3 * quarter] = rotate(d, twiddles[3 * k * step]);
            }
        }
    }
    if (size == 8)
        for (cvec *z = data; z < end; z += 8) butterfly_of_eight(z);
    else
        for (cvec *z = data; z < end; z += 4) butterfly(z, z + 1, z + 2, z + 3);
}

/* Transforms real frames, taking even samples as real parts and odd ones as imaginary.
 * Spare lanes repeat the last frame. `window` may be NULL. */
INLINE void transform_real(const bt_fft *fft, const float *samples, size_t hop, int32_t frames,
                           const float *window) {
    const float *starts[LANES];
    for (int lane = 0; lane < LANES; lane++)
        starts[lane] = samples + BT_MIN(lane, frames - 1) * hop;

    cvec *data = fft->data;
    for (size_t i = 0, size = 2 * (size_t)fft->points; i < size; i += LANES) {
        vec rows[LANES];
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] =
                window ? load(starts[lane] + i) * load(window + i) : load(starts[lane] + i);
        transpose(rows);
        for (int k = 0; k < LANES; k += 2) *data++ = (cvec){rows[k], rows[k + 1]};
    }
    transform(fft);
}

typedef struct {
    cvec even, odd;
} real_halves;

/* Twice the transforms of the real frames' even and odd samples, at a bin below fft.points. Their
 * sum is that bin of the frames, and their difference the conjugate of bin fft.points - bin. */
INLINE real_halves halves_at(bt_fft fft, size_t bin) {
    const cvec *data = fft.data;
    cvec a = data[fft.reversed[bin]], b = data[fft.reversed[-bin & (fft.points - 1)]];
    cvec even = {a.re + b.re, a.im - b.im}, odd = {a.im + b.im, b.re - a.re};
    return (real_halves){even, rotate(odd, fft.twiddles[bin])};
}
