/* A streaming detector on one channel: meter, smoothing, noise floor, then finder. */
#ifndef BT_DETECTOR_H
#define BT_DETECTOR_H

#include "finder.h"
#include "floor.h"

typedef struct {
    bt_meter meter;
    bt_floor floor;
    bt_finder *finder;
    int32_t smoothing_rows, learning_frames;

    float *power; /* rows that later rows will still be averaged with */
    int32_t power_rows;
    float *level_db, *height_db;
    int64_t next_frame, next_row;
    bool floor_is_known;
} bt_detector;

/* Takes a zeroed detector. Release it even when this fails. */
bt_status bt_detector_init(bt_detector *detector, const bt_detector_config *config, int32_t rate_hz,
                           bt_event identity);
void bt_detector_release(bt_detector *detector);

bt_tape_needs bt_detector_needs(const bt_detector *detector);
int64_t bt_detector_lag(const bt_detector *detector);

/* The most events that follow from `step` new samples, or from finishing. */
size_t bt_detector_most_events(const bt_detector *detector, int64_t step);

void bt_detector_advance(bt_detector *detector, const bt_tape *tape, bt_sink *sink);
void bt_detector_finish(bt_detector *detector, const bt_tape *sealed, bt_sink *sink);
void bt_detector_restart(bt_detector *detector, bool keep_floor);

/* Whether a call has been heard since `position`. In doubt it says yes, so a gate hides nothing. */
bool bt_detector_may_have_heard(const bt_detector *detector, int64_t position);

#endif
