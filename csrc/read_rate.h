// Reads memory as fast as it can be read: the limit that decoding is measured against.

// Reads several streams at once, which a core does faster than one.
enum { READ_STREAMS = 4, READ_UNIT = 1 << 20 };

static void read_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_read_args *args = job;
    const uint8_t *data = (const uint8_t *)args->data + begin * READ_UNIT;
    int64_t stream = (MIN(end * READ_UNIT, args->bytes) - begin * READ_UNIT) / READ_STREAMS;
    vint seen = {0};
    for (int64_t i = 0; i + CACHE_LINE <= stream; i += CACHE_LINE)
        UNROLLED_FOR (int s = 0; s < READ_STREAMS; s++)
            seen |= load_int(data + s * stream + i);
    // Keeps the compiler from dropping the reads.
    volatile int32_t sink = largest_lane(seen)[0];
    (void)sink;
}

static void op_read(const op_context *context, void *args) {
    prism_parallel(context, CEIL_DIV(((prism_read_args *)args)->bytes, READ_UNIT), 1, 64, read_task, args);
}
