/* Bittern's C core: everything that touches samples.
 *
 * Every object is made by a _create function that checks its arguments and allocates all the
 * object will need, and is freed by a _destroy function that accepts NULL. There is no global
 * state and no printing. An object serves one thread at a time.
 *
 * Samples are scaled so that full scale is 1. Positions are 64-bit sample indices, and a span
 * is [start, end). CFFI reads this file without its preprocessor lines, so constants are enums.
 */
#ifndef BITTERN_H
#define BITTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BT_MIN_RATE_HZ = 1000,
    BT_MAX_RATE_HZ = 500000,
    BT_MAX_CHANNELS = 32,
    BT_MAX_SOURCES = 64, /* of detectors, and of classifiers, in one listener */
    BT_MAX_BANDS = 256,
    BT_MIN_FRAME_SIZE = 32,
    BT_MAX_FRAME_SIZE = 32768,
    BT_MAX_WINDOW_FRAMES = 4096,
    BT_FEATURE_PLANES = 2,
    BT_MAX_PLANES = 4,
    BT_MAX_LAGS = 5,
    BT_MAX_STATES = 256,
    BT_MAX_DIMENSIONS = 64,
    BT_LONGEST_WHOLE_CALL_S = 20, /* for BT_REGION and BT_CLICK, which drop longer ones */
    BT_EVERY_CHANNEL = -1,
    BT_NO_GATE = -1
};

typedef enum {
    BT_OK,
    BT_BAD_ARGUMENT,
    BT_NO_MEMORY,
    BT_NO_RUNTIME,
    BT_BAD_MODEL,
    BT_UNSUPPORTED_MODEL,
    BT_INFERENCE_FAILED
} bt_status;

const char *bt_status_text(bt_status status);

/* The instructions that the kernels use on this processor, such as "avx2" or "neon". */
const char *bt_instruction_set(void);

/* ---- Filterbank: the power in each band of Hann-windowed frames ---------------------------- */

typedef enum {
    BT_BANDS_EVEN,    /* side by side and equally wide; they sum to the frame's mean square */
    BT_BANDS_MEL,     /* overlapping triangles of height 1, evenly spaced in log(1 + f / 700 Hz) */
    BT_BANDS_OCTAVES, /* side by side, each the same fraction of an octave */
    BT_BANDS_BINS     /* the first bins themselves, up to half a frame of them, whatever the band */
} bt_band_shape;

typedef struct {
    int32_t rate_hz;
    int32_t frame_size; /* a power of two */
    int32_t hop;
    int32_t bands;
    double low_hz, high_hz;
    bt_band_shape shape;
    int32_t padding; /* this many samples at the end of each frame count as zero */
} bt_filterbank_config;

typedef struct bt_filterbank bt_filterbank;

bt_status bt_filterbank_create(const bt_filterbank_config *config, bt_filterbank **created);
void bt_filterbank_destroy(bt_filterbank *filterbank);

/* How many of the bands, from the lowest, are whole in audio that was resampled from `from_hz`.
 * At least one. */
int32_t bt_filterbank_heard_bands(const bt_filterbank *filterbank, int32_t from_hz);

/* Reads (frames - 1) * hop + frame_size samples and writes power[frames][bands]. */
void bt_filterbank_run(bt_filterbank *filterbank, const float *samples, size_t frames,
                       float *power);

/* ---- Envelope: the power of the band's analytic signal, averaged over each hop ------------- */

typedef struct {
    int32_t rate_hz;
    int32_t frame_size; /* a power of two; the band's edges are about 25 of its bins wide */
    int32_t hop;        /* a power of two, at most frame_size / 4 */
    double low_hz, high_hz;
} bt_envelope_config;

typedef struct bt_envelope bt_envelope;

bt_status bt_envelope_create(const bt_envelope_config *config, bt_envelope **created);
void bt_envelope_destroy(bt_envelope *envelope);

/* Frames start 3/4 of a frame apart, and each gives the power over its middle 3/4. So this reads
 * (3 * frames + 1) * frame_size / 4 samples and writes frames * 3 * frame_size / 4 / hop values. */
void bt_envelope_run(bt_envelope *envelope, const float *samples, size_t frames, float *power);

/* ---- Teager: the band's Teager-Kaiser energy, x[n]^2 - x[n - lag] x[n + lag], at its peaks -- */

typedef struct {
    int32_t rate_hz;
    double low_hz, high_hz; /* of Butterworth filters, run forwards and backwards */
} bt_teager_config;

typedef struct {
    int32_t first_lag, lags; /* each twice the one before */
    int32_t hop, stride, margin;
} bt_teager_layout;

typedef struct bt_teager bt_teager;

bt_status bt_teager_create(const bt_teager_config *config, bt_teager **created);
void bt_teager_destroy(bt_teager *teager);
bt_teager_layout bt_teager_layout_of(const bt_teager *teager);

/* Reads frames * stride samples, with a margin on each side. Writes the greatest energy in each
 * hop, and its place in the hop, as peaks[hops][lags] and offsets[hops][lags]. */
void bt_teager_run(bt_teager *teager, const float *samples, size_t frames, float *peaks,
                   int32_t *offsets);

/* ---- Resampler: flat to 88% of the lower Nyquist frequency, with aliases 70 dB down -------- */

typedef struct bt_resampler bt_resampler;

bt_status bt_resampler_create(int32_t from_hz, int32_t to_hz, bt_resampler **created);
void bt_resampler_destroy(bt_resampler *resampler);

/* How many input samples are read on each side of an output's instant. */
int32_t bt_resampler_reach(const bt_resampler *resampler);

/* Writes the outputs numbered first to first + count - 1. `samples` points at input number
 * floor(first * from_hz / to_hz), and is read from `reach` before that. */
void bt_resampler_run(const bt_resampler *resampler, const float *samples, int64_t first,
                      size_t count, float *resampled);

/* ---- Features: what a model sees ----------------------------------------------------------- */

/* 10 log10(power), never below -150 dB. The two arrays may be the same. */
void bt_decibels(const float *power, size_t count, float *level_db);

/* Turns level_db[frames][bands] into features[window_frames][bands][BT_FEATURE_PLANES].
 * Plane 0 is the level less the mean of the bands' medians, which removes the gain. Plane 1 is the
 * level less its own band's median, which removes steady sound. Both are held to -40..56 dB.
 * Missing frames are padded with the medians. Bands past `heard_bands` hold only what a resampler
 * leaked, so they are left out of the mean and given as -40 and 0. `bands` is a multiple of 8. */
bt_status bt_features(const float *level_db, int32_t frames, int32_t window_frames, int32_t bands,
                      int32_t heard_bands, float *features);

/* ---- Spectrograms: BirdNET's front end ----------------------------------------------------- */

typedef struct {
    int32_t frame_size; /* a power of two */
    int32_t hop;
    float exponent;
    const float *window;        /* [frame_size] */
    const float *weights;       /* [bands][frame_size / 2 + 1] */
    const float *of_a_constant; /* [bands]: what the weights make of a frame of ones */
} bt_plane_config;

typedef struct {
    int32_t samples, frames, bands;
    const bt_plane_config *planes;
    int32_t plane_count;
} bt_spectrograms_config;

typedef struct bt_spectrograms bt_spectrograms;

bt_status bt_spectrograms_create(const bt_spectrograms_config *config, bt_spectrograms **created);
void bt_spectrograms_destroy(bt_spectrograms *spectrograms);

/* Whether it reads and writes exactly this many values. */
bool bt_spectrograms_fit(const bt_spectrograms *spectrograms, size_t samples, size_t features);

/* Scales the samples to span -1..1. In each plane, a band is the weighted sum of the real parts of
 * a windowed frame's bins; it is squared, and raised to the exponent. Writes
 * features[bands][frames][planes], the highest band first. */
void bt_spectrograms_run(bt_spectrograms *spectrograms, const float *samples, float *features);

/* ---- Hidden Markov model: the loops over frames, for a sampler that learns one ------------- */

/* Rows of states are padded with zeros to this many. */
int32_t bt_hmm_width(int32_t states);

/* All is borrowed. No chance is below 1e-12, but for the padding. */
typedef struct {
    int32_t states, dimensions;
    const float *first;       /* [width] */
    const float *transitions; /* [states][width], from a row's state to a column's */
    const float *arrivals;    /* [states][width]: the same, transposed */
    /* State k takes a frame x to standard normal values by whitening[k] x - offsets[k]. */
    const float *whitening;  /* [states][dimensions][dimensions], zero above the diagonal */
    const float *offsets;    /* [states][dimensions] */
    const float *log_scales; /* [states]: the log of each density at its mean */
} bt_hmm;

/* Reads frames[count][dimensions], in sequences whose first frames are marked in `begins`. Writes
 * beliefs[count][width]: the chance of each state, given its sequence up to that frame. */
bt_status bt_hmm_filter(const bt_hmm *hmm, const float *frames, const bool *begins, size_t count,
                        float *beliefs, double *log_likelihood);

/* Chooses states backwards through those beliefs: a draw from the posterior, by one uniform number
 * for each frame, or with NULL the likeliest at each step. */
bt_status bt_hmm_trace(const bt_hmm *hmm, const float *beliefs, const bool *begins,
                       const double *uniforms, size_t count, int32_t *states);

/* ---- Model: a TFLite graph, run by LiteRT's C library -------------------------------------- */

typedef struct bt_model bt_model;

/* The graph has one input, and one output shaped [1, labels] or [1, steps, labels]. Each is int8,
 * uint8 or float32. `flatbuffer` is borrowed, and aligned to 16 bytes. `runtime_path` names
 * LiteRT's shared library. */
bt_status bt_model_create(const char *runtime_path, const void *flatbuffer, size_t size,
                          bt_model **created);
void bt_model_destroy(bt_model *model);

size_t bt_model_feature_count(const bt_model *model);
size_t bt_model_label_count(const bt_model *model);

/* The bytes stay valid for the model's life. */
bt_status bt_model_metadata(const bt_model *model, const char *key, const void **bytes,
                            size_t *size);

typedef enum {
    BT_LOGITS, /* a label's score is the probability whose odds are the mean of its steps' odds */
    BT_SCORES  /* it is the greatest of its steps' values */
} bt_output_kind;

/* Quantizes, infers, and writes a score for each label. */
bt_status bt_model_run(bt_model *model, const float *features, bt_output_kind output,
                       float *scores);

/* ---- Listener: a stream of audio in, the events of its detectors and classifiers out ------- */

typedef enum { BT_ENERGY, BT_HILBERT, BT_REGION, BT_CLICK } bt_detector_kind;

typedef struct {
    double min_duration_s; /* shorter calls are never reported */
    double max_duration_s; /* a longer call ends here, and the next begins */
    double merge_gap_s;    /* notes no further apart than this are one call */
    bool report_rises;     /* at each rise of the score, and not only once a second */
} bt_call_config;

typedef struct {
    bt_detector_kind kind;
    double low_hz, high_hz;
    double resolution_hz;       /* BT_ENERGY and BT_REGION: the width of each band */
    double broadband_rejection; /* 0 to 1; BT_ENERGY ignores this share of the bands' mean rise */
    double smoothing_s;
    double floor_percentile;
    double floor_rise_db_per_s;
    double threshold_db;  /* a note starts this far above the floor, */
    double hysteresis_db; /* and ends this far below the threshold, */
    double drop_db;       /* or this far below its own peak */
    bt_call_config calls;
    double echo_decay_db_per_s; /* BT_REGION and BT_CLICK: what fades faster than this is an echo */
    double min_mass_db;         /* BT_REGION: the least sum of how far a note's pixels stand out */
} bt_detector_config;

typedef struct {
    bt_model *model; /* borrowed: it must outlive the listener */
    bt_output_kind output;
    /* A model that takes a waveform has frames of one sample: its frame_size, hop and bands are 1.
     * Its last window is padded with zeros. */
    bt_filterbank_config mel;
    bt_spectrograms *spectrograms; /* borrowed: between a waveform and the model, or NULL */
    int32_t window_frames;
    int32_t stride_frames;
    const float *thresholds; /* one for each of the model's labels */
    int32_t gate;            /* the detector without which a window is skipped, or BT_NO_GATE */
    double audit_share; /* of skipped windows are classified all the same, only to be counted */
    bt_call_config calls;
} bt_classifier_config;

/* What became of a classifier's windows, on all channels. */
typedef struct {
    int64_t classified, shed, gated;
    int64_t audited, missed; /* of those gated; of those audited, the ones that held a label */
} bt_tally;

typedef struct {
    int32_t rate_hz;
    int32_t channels;
    int32_t channel; /* the one to analyse, from 0, or BT_EVERY_CHANNEL */
    const bt_detector_config *detectors;
    int32_t detector_count;
    const bt_classifier_config *classifiers;
    int32_t classifier_count;
} bt_listener_config;

typedef enum { BT_INT16, BT_INT32, BT_FLOAT32 } bt_sample_format;

typedef enum {
    BT_ONSET,    /* a call has lasted its minimum duration */
    BT_PROGRESS, /* its score has risen, or it has gone on for another second */
    BT_END       /* it is over */
} bt_event_kind;

typedef struct {
    int64_t known_at; /* the event depends on no sample from here on */
    int64_t start, end;
    bt_event_kind kind;
    int32_t source; /* detectors in their order, then classifiers */
    int32_t channel;
    int32_t label; /* 0 for a detector */
    float score;   /* the peak so far: dB above the floor, or the model's score */
    float low_hz, high_hz;
    float start_hz, end_hz, peak_hz; /* of a region's strongest harmonic; otherwise 0 */
} bt_event;

/* Valid until the listener is next called. A stable sort by known_at gives an order that does not
 * depend on how the audio was split into blocks. */
typedef struct {
    const bt_event *events;
    size_t count;
} bt_events;

typedef struct bt_listener bt_listener;

bt_status bt_listener_create(const bt_listener_config *config, bt_listener **created);
void bt_listener_destroy(bt_listener *listener);

/* No onset of this source is known longer after its start, nor any end longer after the end. */
int64_t bt_listener_lag(const bt_listener *listener, int32_t source);

/* The samples from one of its frames or windows to the next. Its grid starts with the stretch. */
double bt_listener_stride(const bt_listener *listener, int32_t source);

/* Takes interleaved frames. It stops early only when its event buffer is nearly full, so call it
 * again with what follows `consumed`. Samples that are not finite count as zero. */
bt_status bt_listener_feed(bt_listener *listener, const void *samples, bt_sample_format format,
                           size_t frames, size_t *consumed, bt_events *events);

/* Ends a stretch of unbroken audio: analyses its tail and ends every open call. The next sample
 * fed has the index `resume_at`. Noise floors are kept over a gap shorter than a second. */
bt_status bt_listener_break(bt_listener *listener, int64_t resume_at, bt_events *events);

/* While shedding, classifiers skip their windows, so that a station that is behind catches up. */
void bt_listener_shed(bt_listener *listener, bool shedding);

bt_tally bt_listener_tally(const bt_listener *listener, int32_t classifier);

#endif
