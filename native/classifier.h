/* A model on one channel: windows of log-mel frames or samples, scored, and joined into bouts by
 * label. */
#ifndef BT_CLASSIFIER_H
#define BT_CLASSIFIER_H

#include "detector.h"

typedef struct {
    bt_classifier_config config;
    int32_t rate_hz;
    size_t labels;
    const bt_detector *gate;
    bt_resampler *resampler; /* NULL where the audio has the model's rate */
    int32_t reach;
    bt_filterbank *filterbank; /* NULL for a waveform */
    int32_t heard_bands;
    bt_segmenter *segmenters;

    float *resampled, *frames, *features, *scores;
    int64_t first_frame, end_frame; /* of those at hand, which overlapping windows share */
    int64_t next_window_frame, covered_frames;
    bool shedding;
    bt_tally tally;
} bt_classifier;

/* Takes a zeroed classifier. Release it even when this fails. `gate` may be NULL. */
bt_status bt_classifier_init(bt_classifier *classifier, const bt_classifier_config *config,
                             int32_t rate_hz, const bt_detector *gate, bt_event identity);
void bt_classifier_release(bt_classifier *classifier);

bt_tape_needs bt_classifier_needs(const bt_classifier *classifier);
int64_t bt_classifier_lag(const bt_classifier *classifier);
double bt_classifier_stride(const bt_classifier *classifier);
size_t bt_classifier_most_events(const bt_classifier *classifier);

/* The position at which the next window is whole. Advance exactly there, after the gate, so that
 * what the gate has heard by then does not depend on the size of the blocks. */
int64_t bt_classifier_due(const bt_classifier *classifier);

bt_status bt_classifier_advance(bt_classifier *classifier, const bt_tape *tape, bt_sink *sink);
bt_status bt_classifier_finish(bt_classifier *classifier, const bt_tape *sealed, bt_sink *sink);
void bt_classifier_restart(bt_classifier *classifier);

#endif
