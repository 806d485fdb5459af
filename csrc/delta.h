// Shares out the gated delta rule. A unit is some value columns of one head of one sequence, whose part of
// the state stays in the cache while all the sequence's tokens pass.
#include "delta_chunk.h"
#include "delta_recurrent.h"
#include "delta_chunkwise.h"

typedef struct {
    const prism_delta_args *args;
    int64_t state_columns; // of a head: its value columns, padded to whole slabs
    int64_t unit_columns;
    scratch_space space;
} delta_job;

// One head's columns from `first` up to `end`, which lie in one slab.
typedef struct {
    int64_t head, first, end;
} delta_part;

static int64_t slab_offset(const delta_job *job, const delta_part *part) {
    const int64_t columns_before = part->head * job->state_columns + part->first / SLAB * SLAB;
    return columns_before * job->args->keys.width;
}

// Copies a part of the state, or clears it if `before` is null.
static void copy_part(const delta_job *job, const delta_part *part, const float *before, float *after) {
    const size_t bytes = (part->end - part->first) * sizeof *after;
    for (int64_t d = 0; d < job->args->keys.width; d++) {
        const int64_t at = slab_offset(job, part) + d * SLAB + part->first % SLAB;
        if (before) {
            memmove(after + at, before + at, bytes);
        } else {
            memset(after + at, 0, bytes);
        }
    }
}

// A lone token has nothing to solve.
static bool is_chunkwise(const delta_job *job, const delta_chunk *chunk) {
    return job->args->chunkwise && chunk->tokens > 1;
}

static void advance_part(const delta_job *job, const delta_part *part, delta_chunk *chunk, int64_t first_row,
                         const float *before, float *after) {
    const prism_delta_args *args = job->args;
    const int column = part->first % SLAB;
    const int64_t columns = part->end - part->first;
    const int64_t values = MAX(MIN(columns, args->values.width - part->first), 0); // the rest is padding
    if (values < columns) memset(chunk->values, 0, sizeof chunk->values);
    for (int64_t t = 0; values > 0 && t < chunk->tokens; t++) {
        const float *in = head_at(&args->values, first_row + t, part->head) + part->first;
        scale_values(&chunk->values[t][column], in, 1, values);
    }

    const int64_t slab = slab_offset(job, part);
    if (is_chunkwise(job, chunk)) {
        delta_chunkwise(chunk, before + slab, after + slab);
    } else {
        const state_columns state = {.before = before + slab, .after = after + slab, .column = column};
        delta_recurrent(chunk, state, column + (int)columns);
    }

    for (int64_t t = 0; values > 0 && t < chunk->tokens; t++) {
        float *out = head_at(&args->output, first_row + t, part->head) + part->first;
        scale_values(out, &chunk->outputs[t][column], 1, values);
    }
}

static void delta_unit(const delta_job *job, const prism_recurrence *sequence, int64_t head, int64_t first,
                       delta_chunk *chunk) {
    const int64_t end = first + job->unit_columns;
    const int64_t part_columns = MIN(job->unit_columns, SLAB);
    const float *before = sequence->before;
    if (!before || sequence->row_count == 0) {
        for (int64_t column = first; column < end; column += part_columns)
            copy_part(job, &(delta_part){head, column, column + part_columns}, before, sequence->after);
        before = sequence->after;
    }
    for (int64_t done = 0; done < sequence->row_count; done += CHUNK) {
        const int64_t row = sequence->first_row + done;
        chunk->tokens = MIN(CHUNK, sequence->row_count - done);
        load_chunk(job->args, head, row, chunk);
        if (is_chunkwise(job, chunk)) prepare_chunkwise(chunk);
        for (int64_t column = first; column < end; column += part_columns) {
            const delta_part part = {.head = head, .first = column, .end = column + part_columns};
            advance_part(job, &part, chunk, row, before, sequence->after);
        }
        before = sequence->after;
    }
}

static void delta_task(const void *argument, int64_t begin, int64_t end, int64_t thread) {
    const delta_job *job = argument;
    const int64_t heads = job->args->values.heads;
    const int64_t head_units = job->state_columns / job->unit_columns;
    delta_chunk *chunk = place_chunk(thread_scratch(&job->space, thread), job->args->keys.width);
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t head_number = unit / head_units; // over all sequences
        const prism_recurrence *sequence = &job->args->sequences[head_number / heads];
        delta_unit(job, sequence, head_number % heads, unit % head_units * job->unit_columns, chunk);
    }
}

// Each unit normalises its own keys and queries, so a head is cut only if threads would otherwise be idle.
static int64_t delta_unit_columns(const delta_job *job, int64_t heads, int64_t threads) {
    if (shares_evenly(heads, threads)) return job->state_columns;
    const bool slabs_do = shares_evenly(heads * job->state_columns / SLAB, threads);
    return slabs_do || job->args->chunkwise ? SLAB : SLAB / 2;
}

static void op_delta(const op_context *context, void *arguments) {
    const prism_delta_args *args = arguments;
    const int64_t heads = args->sequence_count * args->values.heads;
    delta_job job = {.args = args, .state_columns = ROUND_UP(args->values.width, SLAB)};
    job.unit_columns = delta_unit_columns(&job, heads, context->threads);
    if (!prism_reserve_scratch(context, 0, delta_chunk_bytes(args->keys.width), &job.space)) return;
    prism_parallel(context, heads * job.state_columns / job.unit_columns, 1, 8, delta_task, &job);
}
