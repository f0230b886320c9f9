/* Joins scored spans into calls. A detector has one, and a classifier one for each label. */
#ifndef BT_SEGMENTER_H
#define BT_SEGMENTER_H

#include "common.h"

/* Where events go. Its owner makes sure that there is room. */
typedef struct {
    bt_event *events;
    size_t count;
} bt_sink;

enum { BT_MOST_EVENTS_PER_SPAN = 2 };

typedef struct {
    int64_t known_at, start, end;
    int64_t next_start; /* of the span that follows */
    float score;
} bt_span;

typedef struct {
    float threshold, hysteresis, drop;
    int64_t min_duration, max_duration, merge_gap, report_interval;
    bool report_rises;

    bool sounding;  /* within a note */
    bool open;      /* within a call, perhaps between its notes */
    bool confirmed; /* the call's onset has been reported */
    float note_peak, valley;
    int64_t reported_until; /* the end of the last call that was long enough */
    bt_event call;
} bt_segmenter;

bool bt_call_config_is_valid(const bt_call_config *config);

/* `identity` gives its events their source, channel, label and band. Set the thresholds afterwards.
 */
void bt_segmenter_init(bt_segmenter *segmenter, const bt_call_config *config, int32_t rate_hz,
                       bt_event identity);
void bt_segmenter_reset(bt_segmenter *segmenter);
void bt_segmenter_observe(bt_segmenter *segmenter, const bt_span *span, bt_sink *sink);
void bt_segmenter_close(bt_segmenter *segmenter, int64_t known_at, bt_sink *sink);

/* Observes a score and returns true, if it changes nothing. Most do not, and this is cheaper. */
static inline bool bt_segmenter_skip(bt_segmenter *segmenter, float score) {
    if (segmenter->open || score >= segmenter->threshold) return false;
    segmenter->valley = BT_MIN(segmenter->valley, score);
    return true;
}

#endif
