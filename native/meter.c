#include "meter.h"

/* A window resolves this many bins in each band, at any rate, so that noise flutters alike. It may
 * fall a little short where that halves the transform. */
#define BINS_PER_BAND 2
#define SHORTEST_WINDOW_SHARE 0.9
/* A Hann window spreads a DC offset over the bins below this. */
#define FIRST_BIN_ABOVE_DC 1.5
/* How far the envelope's edges reach, to about 50 dB down. */
#define EDGE_BINS 11

static bt_status init_energy(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    double width_hz = config->high_hz - config->low_hz;
    double resolution_hz = BT_CLAMP(config->resolution_hz, width_hz / BT_MAX_BANDS, width_hz);
    double bin_hz = resolution_hz / BINS_PER_BAND;
    /* A band that starts just above 0 Hz needs finer bins, to be told from a DC offset. */
    if (config->low_hz > 0)
        bin_hz = BT_CLAMP(config->low_hz / FIRST_BIN_ABOVE_DC, bin_hz / 8, bin_hz);
    double wanted = rate_hz / bin_hz;
    int32_t size =
        bt_power_of_two_from(SHORTEST_WINDOW_SHARE * wanted, BT_MIN_FRAME_SIZE, BT_MAX_FRAME_SIZE);
    int32_t hop = (int32_t)BT_CLAMP(round(wanted / 2), 4, size / 2);

    double above_dc_hz = fmin(FIRST_BIN_ABOVE_DC * rate_hz / (2 * hop), config->high_hz * 0.9);
    double low_hz = fmax(config->low_hz, above_dc_hz);
    int32_t bands = (int32_t)BT_MAX(1, lround((config->high_hz - low_hz) / resolution_hz));
    *meter = (bt_meter){
        .bands = bands,
        .low_hz = low_hz,
        .band_width_hz = (config->high_hz - low_hz) / bands,
        .frame_size = size,
        .frame_stride = hop,
        .rows_per_frame = 1,
        .hop = hop,
        .row_origin = hop / 2,
    };
    bt_filterbank_config bank = {
        .rate_hz = rate_hz,
        .frame_size = size,
        .hop = hop,
        .bands = bands,
        .low_hz = low_hz,
        .high_hz = config->high_hz,
        .shape = BT_BANDS_EVEN,
        .padding = size - 2 * hop,
    };
    return bt_filterbank_create(&bank, &meter->filterbank);
}

static bt_status init_hilbert(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    /* The lower edge must end above 0 Hz, where wind is loud, and neither may reach the middle. */
    double width_hz = config->high_hz - config->low_hz;
    double edge_hz =
        config->low_hz > 0 ? BT_CLAMP(config->low_hz, width_hz / 200, width_hz / 2) : width_hz / 20;
    int32_t size =
        bt_power_of_two_from(EDGE_BINS * rate_hz / edge_hz, BT_MIN_FRAME_SIZE, BT_MAX_FRAME_SIZE);
    int32_t hop = bt_power_of_two_from(config->smoothing_s * rate_hz / 3, 2, size / 4);
    *meter = (bt_meter){
        .bands = 1,
        .low_hz = config->low_hz,
        .band_width_hz = width_hz,
        .frame_size = size,
        .frame_stride = size / 4 * 3,
        .frame_origin = -size / 8,
        .rows_per_frame = size / 4 * 3 / hop,
        .hop = hop,
    };
    bt_envelope_config envelope = {rate_hz, size, hop, config->low_hz, config->high_hz};
    return bt_envelope_create(&envelope, &meter->envelope);
}

bt_status bt_meter_init(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    if (!bt_is_band(config->low_hz, config->high_hz, rate_hz)) return BT_BAD_ARGUMENT;
    if (config->kind == BT_ENERGY && config->resolution_hz > 0)
        return init_energy(meter, config, rate_hz);
    return config->kind == BT_HILBERT ? init_hilbert(meter, config, rate_hz) : BT_BAD_ARGUMENT;
}

void bt_meter_release(bt_meter *meter) {
    bt_filterbank_destroy(meter->filterbank);
    bt_envelope_destroy(meter->envelope);
}

int64_t bt_meter_frames_within(const bt_meter *meter, int64_t position) {
    int64_t spare = position - bt_meter_frame_end(meter, 0);
    return spare < 0 ? 0 : spare / meter->frame_stride + 1;
}

int64_t bt_meter_rows_within(const bt_meter *meter, int64_t length) {
    return meter->envelope ? length / meter->hop : bt_meter_frames_within(meter, length);
}

void bt_meter_run(bt_meter *meter, const bt_tape *tape, int64_t first_frame, int32_t frames,
                  float *power) {
    const float *samples =
        bt_tape_at(tape, meter->frame_origin + first_frame * meter->frame_stride);
    if (meter->envelope)
        bt_envelope_run(meter->envelope, samples, frames, power);
    else
        bt_filterbank_run(meter->filterbank, samples, frames, power);
}
