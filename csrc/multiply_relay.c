// A product of a few tokens and too few panels to share evenly: 80 panels take 64 threads two rounds. Each
// panel's columns are cut into parts, which threads add to its totals one after another, so that the order of
// every sum stays as it is.
#include <stdatomic.h>

#include "multiply.h"

enum { MAX_PARTS = 8, MAX_RELAY_TOKENS = 32 };

// How far a panel has come. Its totals follow in memory.
typedef struct {
    _Alignas(CACHE_LINE) atomic_int owed; // parts that were claimed and are not done yet
    int next_part;
} relay;

typedef struct {
    const product *product;
    int64_t parts; // of each panel
} relay_job;

static int64_t one_relay_bytes(const weight_layout *layout, int64_t tokens) {
    return (int64_t)sizeof(relay) +
           ROUND_UP(tokens * layout->panel_rows * (int64_t)sizeof(float), CACHE_LINE);
}

static relay *relay_of(const product *p, int64_t panel) {
    return (relay *)(p->handed_over + panel * one_relay_bytes(p->layout, p->block_tokens));
}

// Adds the next part of a panel's columns to its totals, and writes them out after the last.
static void multiply_next_part(const relay_job *job, int64_t panel, int64_t thread) {
    const product *p = job->product;
    const weight_layout *layout = p->layout;
    relay *progress = relay_of(p, panel);
    const int64_t part = progress->next_part++;
    const int64_t groups = groups_in_row(layout, p->input.width);
    const int64_t first_group = part * groups / job->parts;
    const int64_t part_groups = (part + 1) * groups / job->parts - first_group;

    const strip_place place = place_of(p, panel, 1);
    strip work = strip_at(p, &place, thread);
    work.totals = (float *)(progress + 1);
    work.weights += first_group * layout->block_bytes;
    work.panel_bytes = part_groups * layout->block_bytes;
    work.columns = part_groups * layout->group;
    work.rounded.groups += first_group * work.rounded.tokens * layout->group_bytes;
    work.rounded.scales += first_group * work.rounded.tokens;

    if (part == 0) clear_totals(p, &work);
    layout->multiply(&work);
    if (part == job->parts - 1) write_outputs(p, &place, &work);
}

// Each unit takes one panel a part further. A thread that finds the panel in use leaves its part to the
// thread that is using it, so nobody waits.
static void relay_task(const void *argument, int64_t begin, int64_t end, int64_t thread) {
    const relay_job *job = argument;
    const product *p = job->product;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t panel = unit % p->panels;
        atomic_int *owed = &relay_of(p, panel)->owed;
        bool mine = atomic_fetch_add(owed, 1) == 0;
        while (mine) {
            multiply_next_part(job, panel, thread);
            mine = atomic_fetch_sub(owed, 1) > 1;
        }
    }
}

// The fewest parts that share evenly. A relay cannot use more threads than it has panels.
static int64_t parts_for(const product *p, int64_t threads) {
    const int64_t tokens = p->end_token - p->first_token;
    const bool few_tokens = tokens <= MIN(p->block_tokens, MAX_RELAY_TOKENS);
    const bool few_panels = p->panels > threads && p->panels < UNITS_PER_THREAD * threads;
    if (!p->layout->resumes || !few_tokens || !few_panels) return 1;
    const int64_t panel_work = tokens * p->layout->panel_rows * p->input.width;
    const int64_t worthwhile_parts = MIN(MAX_PARTS, 4 * panel_work / MIN_WORK);
    const int64_t max_parts = MIN(worthwhile_parts, groups_in_row(p->layout, p->input.width));
    for (int64_t parts = 1; parts <= max_parts; parts++)
        if (shares_evenly(parts * p->panels, threads)) return parts;
    return 1;
}

int64_t prism_relay_bytes(const weight_layout *layout, int64_t tokens, int64_t threads) {
    if (!layout->resumes) return 0;
    return UNITS_PER_THREAD * threads * one_relay_bytes(layout, MIN(tokens, MAX_RELAY_TOKENS));
}

bool prism_multiply_in_relay(const op_context *context, const product *p) {
    const relay_job job = {.product = p, .parts = parts_for(p, context->threads)};
    if (job.parts == 1) return false;
    for (int64_t panel = 0; panel < p->panels; panel++) {
        relay *progress = relay_of(p, panel);
        atomic_store_explicit(&progress->owed, 0, memory_order_relaxed);
        progress->next_part = 0;
    }
    prism_parallel_in_order(context, job.parts * p->panels, relay_task, &job);
    return true;
}
