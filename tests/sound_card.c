/* An ALSA plugin that behaves as an I2S card does: two 32-bit channels, a pointer that moves with
 * every frame of real time, and an overrun when its buffer fills. The left sample is a hash of the
 * frame's number, and the right is the number itself. */
#define PIC
#include <alsa/asoundlib.h>
#include <alsa/pcm_external.h>
#include <sys/timerfd.h>

typedef struct {
    snd_pcm_ioplug_t io;
    double powered_s;
    long first, next; /* the frame at which capture started, and the one to be read */
} card;

static double now_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static long frame_now(const card *self) { return (now_s() - self->powered_s) * self->io.rate; }

static int start(snd_pcm_ioplug_t *io) {
    card *self = io->private_data;
    if (!self->powered_s) self->powered_s = now_s();
    self->first = self->next = frame_now(self);
    long period_ns = 1e9 * io->period_size / io->rate;
    return timerfd_settime(io->poll_fd, 0, &(struct itimerspec){{0, period_ns}, {0, period_ns}},
                           NULL);
}

static int stop(snd_pcm_ioplug_t *io) { return 0; }

static snd_pcm_sframes_t pointer(snd_pcm_ioplug_t *io) {
    const card *self = io->private_data;
    if (io->state != SND_PCM_STATE_RUNNING) return 0;
    long now = frame_now(self);
    return now - self->next >= (long)io->buffer_size
               ? -EPIPE
               : (long)((now - self->first) % io->buffer_size);
}

static snd_pcm_sframes_t transfer(snd_pcm_ioplug_t *io, const snd_pcm_channel_area_t *areas,
                                  snd_pcm_uframes_t offset, snd_pcm_uframes_t frames) {
    card *self = io->private_data;
    int32_t *samples = (int32_t *)areas->addr + 2 * offset;
    for (snd_pcm_uframes_t i = 0; i < frames; i++, self->next++) {
        uint32_t hash = (uint32_t)self->next * 2654435761u;
        *samples++ = (int32_t)((hash ^ hash >> 15) * 2654435761u) / 64;
        *samples++ = (int32_t)self->next;
    }
    return frames;
}

static int poll_events(snd_pcm_ioplug_t *io, struct pollfd *fds, unsigned count,
                       unsigned short *events) {
    uint64_t periods;
    *events = read(io->poll_fd, &periods, sizeof periods) > 0 ? POLLIN : 0;
    return 0;
}

static const snd_pcm_ioplug_callback_t callbacks = {.start = start,
                                                    .stop = stop,
                                                    .pointer = pointer,
                                                    .transfer = transfer,
                                                    .poll_revents = poll_events};

SND_PCM_PLUGIN_DEFINE_FUNC(card) {
    card *self = calloc(1, sizeof *self);
    snd_pcm_ioplug_t *io = &self->io;
    *io = (snd_pcm_ioplug_t){
        .version = SND_PCM_IOPLUG_VERSION,
        .name = "card",
        .callback = &callbacks,
        .private_data = self,
        .poll_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK),
        .poll_events = POLLIN,
    };
    int status = snd_pcm_ioplug_create(io, name, stream, mode);
    if (status < 0) return status;
    const unsigned access = SND_PCM_ACCESS_RW_INTERLEAVED, format = SND_PCM_FORMAT_S32_LE;
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_ACCESS, 1, &access);
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_FORMAT, 1, &format);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_CHANNELS, 2, 2);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_RATE, 16000, 384000);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_PERIOD_BYTES, 64, 1 << 20);
    /* Half a second, so less than is asked for, as with many drivers. */
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_PERIODS, 2, 10);
    *pcmp = io->pcm;
    return 0;
}

SND_PCM_PLUGIN_SYMBOL(card);
