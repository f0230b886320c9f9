#include "fft.h"

bool bt_fft_init(bt_fft *fft, int32_t points, int32_t lanes) {
    fft->points = points;
    fft->twiddles = calloc(2 * points, sizeof *fft->twiddles);
    fft->reversed = calloc(points, sizeof *fft->reversed);
    fft->data = bt_allocate_aligned(2 * sizeof(float) * points * lanes);
    if (!fft->twiddles || !fft->reversed || !fft->data) return false;

    for (int32_t k = 0; k < 2 * points; k++) {
        fft->twiddles[k][0] = (float)cos(BT_PI * k / points);
        fft->twiddles[k][1] = (float)-sin(BT_PI * k / points);
    }
    for (int32_t k = 1; k < points; k++)
        fft->reversed[k] = fft->reversed[k / 2] / 2 + (k % 2) * points / 2;
    return true;
}

void bt_fft_release(bt_fft *fft) {
    free(fft->twiddles);
    free(fft->reversed);
    free(fft->data);
}
