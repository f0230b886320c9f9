/* The first half of a detector: how frames of audio become rows of power, one value a band.
 */
#ifndef BT_METER_H
#define BT_METER_H

#include "tape.h"

typedef struct {
    bt_filterbank *filterbank; /* one of these three is set */
    bt_envelope *envelope;
    bt_teager *teager;     /* whose bands are its lags */
    int32_t *peak_offsets; /* where in its row each of the last run's energies lay */
    int32_t bands;
    double low_hz, band_width_hz;

    /* Frame f reads frame_size samples from frame_origin + f * frame_stride. */
    int32_t frame_size, frame_stride, frame_origin, rows_per_frame;
    /* Row r stands for `hop` samples from row_origin + r * hop. */
    int32_t hop, row_origin;
} bt_meter;

bt_status bt_meter_init(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz);

/* Makes room for runs of this many frames. */
bool bt_meter_reserve(bt_meter *meter, size_t frames);
void bt_meter_release(bt_meter *meter);

/* The position from which a frame reads no more. */
static inline int64_t bt_meter_frame_end(const bt_meter *meter, int64_t frame) {
    return meter->frame_origin + frame * meter->frame_stride + meter->frame_size;
}

/* How many frames end at or before `position`. */
int64_t bt_meter_frames_within(const bt_meter *meter, int64_t position);

/* How many rows a finished stretch of `length` samples has. */
int64_t bt_meter_rows_within(const bt_meter *meter, int64_t length);

void bt_meter_run(bt_meter *meter, const bt_tape *tape, int64_t first_frame, int32_t frames,
                  float *power);

#endif
