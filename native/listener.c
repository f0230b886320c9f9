/* Runs every detector and classifier on every chosen channel, so a block is one call from Python.
 */
#include "classifier.h"

#define LONGEST_STEP 32768
#define SPARE_EVENTS 4096
#define LAST_POSITION (INT64_C(1) << 62)

typedef struct {
    int32_t index;
    bt_tape tape;
    bt_detector *detectors;
    bt_classifier *classifiers;
} channel;

struct bt_listener {
    int32_t rate_hz, interleaved_channels;
    int32_t channel_count, detector_count, classifier_count;
    channel channels[BT_MAX_CHANNELS];
    int64_t step;       /* the most samples that are analysed at once */
    int64_t origin;     /* the index of the stretch's first sample */
    int64_t last_heard; /* the end of the stretch before it */
    bt_sink sink;
    size_t most_events_per_step;
};

static bool is_valid(const bt_listener_config *config) {
    if (!bt_is_rate(config->rate_hz) || !bt_within(config->channels, 1, BT_MAX_CHANNELS) ||
        !bt_within(config->channel, BT_EVERY_CHANNEL, config->channels - 1) ||
        !bt_within(config->detector_count, 0, config->detectors ? BT_MAX_SOURCES : 0) ||
        !bt_within(config->classifier_count, 0, config->classifiers ? BT_MAX_SOURCES : 0))
        return false;
    for (int32_t i = 0; i < config->classifier_count; i++)
        if (!bt_within(config->classifiers[i].gate, BT_NO_GATE, config->detector_count - 1))
            return false;
    return true;
}

static bt_tape_needs meet_both(bt_tape_needs a, bt_tape_needs b) {
    return (bt_tape_needs){BT_MAX(a.history, b.history), BT_MAX(a.margin, b.margin)};
}

static bt_status init_channel(bt_listener *listener, channel *channel,
                              const bt_listener_config *config) {
    channel->detectors = calloc(config->detector_count + 1, sizeof(bt_detector));
    channel->classifiers = calloc(config->classifier_count + 1, sizeof(bt_classifier));
    if (!channel->detectors || !channel->classifiers) return BT_NO_MEMORY;

    bt_tape_needs needs = {0};
    bt_event identity = {.channel = channel->index};
    for (int32_t i = 0; i < config->detector_count; i++, identity.source++) {
        bt_detector *detector = &channel->detectors[i];
        bt_status status =
            bt_detector_init(detector, &config->detectors[i], config->rate_hz, identity);
        if (status) return status;
        needs = meet_both(needs, bt_detector_needs(detector));
        listener->most_events_per_step += bt_detector_most_events(detector, listener->step);
    }
    for (int32_t i = 0; i < config->classifier_count; i++, identity.source++) {
        bt_classifier *classifier = &channel->classifiers[i];
        int32_t gate = config->classifiers[i].gate;
        bt_status status =
            bt_classifier_init(classifier, &config->classifiers[i], config->rate_hz,
                               gate == BT_NO_GATE ? NULL : &channel->detectors[gate], identity);
        if (status) return status;
        needs = meet_both(needs, bt_classifier_needs(classifier));
        listener->most_events_per_step += bt_classifier_most_events(classifier);
    }
    return bt_tape_init(&channel->tape, needs, listener->step) ? BT_OK : BT_NO_MEMORY;
}

bt_status bt_listener_create(const bt_listener_config *config, bt_listener **created) {
    *created = NULL;
    if (!is_valid(config)) return BT_BAD_ARGUMENT;
    bt_listener *listener = calloc(1, sizeof *listener);
    if (!listener) return BT_NO_MEMORY;
    bool every_channel = config->channel == BT_EVERY_CHANNEL;
    listener->rate_hz = config->rate_hz;
    listener->interleaved_channels = config->channels;
    listener->channel_count = every_channel ? config->channels : 1;
    listener->detector_count = config->detector_count;
    listener->classifier_count = config->classifier_count;
    listener->step = BT_MIN(LONGEST_STEP, config->rate_hz);

    bt_status status = BT_OK;
    for (int32_t i = 0; i < listener->channel_count && !status; i++) {
        listener->channels[i].index = every_channel ? i : config->channel;
        status = init_channel(listener, &listener->channels[i], config);
    }
    if (!status) {
        listener->sink.events =
            calloc(listener->most_events_per_step + SPARE_EVENTS, sizeof(bt_event));
        if (!listener->sink.events) status = BT_NO_MEMORY;
    }
    if (status)
        bt_listener_destroy(listener);
    else
        *created = listener;
    return status;
}

#define FOR_EACH_CHANNEL(c, listener)                                                              \
    for (channel *c = (listener)->channels; c < (listener)->channels + (listener)->channel_count;  \
         c++)

void bt_listener_destroy(bt_listener *listener) {
    if (!listener) return;
    FOR_EACH_CHANNEL(c, listener) {
        for (int32_t i = 0; c->detectors && i < listener->detector_count; i++)
            bt_detector_release(&c->detectors[i]);
        for (int32_t i = 0; c->classifiers && i < listener->classifier_count; i++)
            bt_classifier_release(&c->classifiers[i]);
        free(c->detectors);
        free(c->classifiers);
        bt_tape_release(&c->tape);
    }
    free(listener->sink.events);
    free(listener);
}

int64_t bt_listener_lag(const bt_listener *listener, int32_t source) {
    const channel *any = listener->channels;
    int32_t classifier = source - listener->detector_count;
    if (source < 0 || classifier >= listener->classifier_count) return 0;
    return classifier < 0 ? bt_detector_lag(&any->detectors[source])
                          : bt_classifier_lag(&any->classifiers[classifier]);
}

double bt_listener_stride(const bt_listener *listener, int32_t source) {
    const channel *any = listener->channels;
    int32_t classifier = source - listener->detector_count;
    if (source < 0 || classifier >= listener->classifier_count) return 0;
    return classifier < 0 ? any->detectors[source].meter.frame_stride
                          : bt_classifier_stride(&any->classifiers[classifier]);
}

/* Stages count from the start of the stretch; the caller counts from the start of the stream. */
static bt_events take_events(bt_listener *listener) {
    bt_sink *sink = &listener->sink;
    for (bt_event *event = sink->events; event < sink->events + sink->count; event++) {
        event->known_at += listener->origin;
        event->start += listener->origin;
        event->end += listener->origin;
    }
    bt_events events = {sink->events, sink->count};
    sink->count = 0;
    return events;
}

static int64_t next_step(const bt_listener *listener, size_t available) {
    const channel *any = listener->channels;
    int64_t step = (int64_t)BT_MIN(available, (size_t)listener->step);
    for (int32_t i = 0; i < listener->classifier_count; i++)
        step = BT_MIN(step, bt_classifier_due(&any->classifiers[i]) - any->tape.end);
    return step;
}

static void restart(bt_listener *listener, int64_t origin, bool keep_floors) {
    listener->origin = origin;
    FOR_EACH_CHANNEL(c, listener) {
        bt_tape_clear(&c->tape);
        for (int32_t i = 0; i < listener->detector_count; i++)
            bt_detector_restart(&c->detectors[i], keep_floors);
        for (int32_t i = 0; i < listener->classifier_count; i++)
            bt_classifier_restart(&c->classifiers[i]);
    }
}

bt_status bt_listener_feed(bt_listener *listener, const void *samples, bt_sample_format format,
                           size_t frames, size_t *consumed, bt_events *events) {
    size_t width = format == BT_INT16 ? sizeof(int16_t) : sizeof(int32_t);
    size_t stride = listener->interleaved_channels;
    bool valid = (samples || !frames) && bt_within(format, BT_INT16, BT_FLOAT32);
    bt_status status = valid ? BT_OK : BT_BAD_ARGUMENT;

    *consumed = 0;
    while (!status && *consumed < frames && listener->sink.count <= SPARE_EVENTS) {
        int64_t step = next_step(listener, frames - *consumed);
        FOR_EACH_CHANNEL(c, listener) {
            const char *first = (const char *)samples + (*consumed * stride + c->index) * width;
            bt_tape_append(&c->tape, first, format, stride, step);
            for (int32_t i = 0; i < listener->detector_count; i++)
                bt_detector_advance(&c->detectors[i], &c->tape, &listener->sink);
            for (int32_t i = 0; i < listener->classifier_count && !status; i++)
                status = bt_classifier_advance(&c->classifiers[i], &c->tape, &listener->sink);
        }
        *consumed += step;
    }
    *events = take_events(listener);
    /* Stages that stopped part-way could not carry on from where they are. */
    if (valid && status) restart(listener, listener->origin + listener->channels->tape.end, false);
    return status;
}

bt_status bt_listener_break(bt_listener *listener, int64_t resume_at, bt_events *events) {
    int64_t length = listener->channels->tape.end, end = listener->origin + length;
    *events = (bt_events){listener->sink.events, 0};
    if (resume_at < end || resume_at > LAST_POSITION) return BT_BAD_ARGUMENT;

    bt_status status = BT_OK;
    FOR_EACH_CHANNEL(c, listener) {
        if (!length) break;
        bt_tape_seal(&c->tape);
        for (int32_t i = 0; i < listener->detector_count; i++)
            bt_detector_finish(&c->detectors[i], &c->tape, &listener->sink);
        for (int32_t i = 0; i < listener->classifier_count && !status; i++)
            status = bt_classifier_finish(&c->classifiers[i], &c->tape, &listener->sink);
    }
    *events = take_events(listener);
    /* Gaps with no audio between them are one gap. */
    if (length) listener->last_heard = end;
    restart(listener, resume_at, resume_at - listener->last_heard < listener->rate_hz);
    return status;
}

void bt_listener_shed(bt_listener *listener, bool shedding) {
    FOR_EACH_CHANNEL(c, listener)
        for (int32_t i = 0; i < listener->classifier_count; i++)
            c->classifiers[i].shedding = shedding;
}

bt_tally bt_listener_tally(const bt_listener *listener, int32_t classifier) {
    bt_tally total = {0};
    if (classifier < 0 || classifier >= listener->classifier_count) return total;
    for (int32_t i = 0; i < listener->channel_count; i++) {
        const bt_tally *tally = &listener->channels[i].classifiers[classifier].tally;
        total.classified += tally->classified;
        total.shed += tally->shed;
        total.gated += tally->gated;
        total.audited += tally->audited;
        total.missed += tally->missed;
    }
    return total;
}
