#include "segmenter.h"

#define LONGEST_WAIT_S 60
#define LONGEST_CALL_S 1e9

bool bt_call_config_is_valid(const bt_call_config *config) {
    return bt_within(config->min_duration_s, 0, LONGEST_WAIT_S) &&
           bt_within(config->max_duration_s, config->min_duration_s, LONGEST_CALL_S) &&
           bt_within(config->merge_gap_s, 0, LONGEST_WAIT_S);
}

void bt_segmenter_init(bt_segmenter *segmenter, const bt_call_config *config, int32_t rate_hz,
                       bt_event identity) {
    *segmenter = (bt_segmenter){
        .drop = INFINITY,
        .min_duration = llround(config->min_duration_s * rate_hz),
        .max_duration = llround(config->max_duration_s * rate_hz),
        .merge_gap = llround(config->merge_gap_s * rate_hz),
        .report_rises = config->report_rises,
        .report_interval = rate_hz,
        .call = identity,
    };
    bt_segmenter_reset(segmenter);
}

void bt_segmenter_reset(bt_segmenter *segmenter) {
    segmenter->sounding = segmenter->open = segmenter->confirmed = false;
    segmenter->valley = -INFINITY;
    segmenter->reported_until = 0;
}

static void emit(bt_segmenter *segmenter, bt_event_kind kind, int64_t known_at, bt_sink *sink) {
    segmenter->call.kind = kind;
    segmenter->call.known_at = known_at;
    sink->events[sink->count++] = segmenter->call;
}

void bt_segmenter_close(bt_segmenter *segmenter, int64_t known_at, bt_sink *sink) {
    if (segmenter->confirmed) {
        emit(segmenter, BT_END, known_at, sink);
        segmenter->reported_until = segmenter->call.end;
    }
    segmenter->open = segmenter->confirmed = false;
}

/* A note that ended by dropping from its peak may leave an echo above the threshold, so the next
 * note must also rise out of the valley since. */
static void follow_note(bt_segmenter *segmenter, float score) {
    if (segmenter->sounding) {
        segmenter->sounding = score >= segmenter->threshold - segmenter->hysteresis &&
                              score >= segmenter->note_peak - segmenter->drop;
        segmenter->note_peak = BT_MAX(segmenter->note_peak, score);
        segmenter->valley = score;
    } else {
        segmenter->sounding =
            score >= segmenter->threshold && score >= segmenter->valley + segmenter->hysteresis;
        segmenter->note_peak = score;
        segmenter->valley = BT_MIN(segmenter->valley, score);
    }
}

void bt_segmenter_observe(bt_segmenter *segmenter, const bt_span *span, bt_sink *sink) {
    bt_event *call = &segmenter->call;
    follow_note(segmenter, span->score);
    if (!segmenter->sounding) {
        if (segmenter->open && span->next_start - call->end > segmenter->merge_gap)
            bt_segmenter_close(segmenter, span->known_at, sink);
        return;
    }

    bool continued = segmenter->confirmed && span->end - call->start > segmenter->max_duration;
    if (continued) bt_segmenter_close(segmenter, span->known_at, sink);
    if (!segmenter->open) {
        segmenter->open = true;
        call->start = BT_MAX(span->start, segmenter->reported_until);
        call->score = -INFINITY;
    }
    bool rose = span->score > call->score;
    call->end = span->end;
    call->score = BT_MAX(call->score, span->score);

    if (segmenter->confirmed) {
        bool due = span->known_at - call->known_at >= segmenter->report_interval;
        if (due || (rose && segmenter->report_rises))
            emit(segmenter, BT_PROGRESS, span->known_at, sink);
    } else if (continued || call->end - call->start >= segmenter->min_duration) {
        segmenter->confirmed = true;
        emit(segmenter, BT_ONSET, span->known_at, sink);
    }
}
