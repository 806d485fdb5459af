// What the float and the integer kernel of attention share: a block of queries, the pages that it sees, and
// the sums that it takes from a run of them.

// A run is the pages that one thread takes together. Its length shapes the rounding of every result.
enum { RUN_PAGES = 4, RUN_TOKENS = RUN_PAGES * PAGE_TOKENS };

// The most queries in a block.
enum { MAX_QUERIES = 96 };

// A block's queries as its kernel wants them. Only the integer kernel has more than the values.
typedef struct {
    float *values;    // [query][padded dimension]
    uint8_t *levels;  // likewise
    float *scales;    // of the levels
    int32_t *offsets; // cancel what KEY_ZERO adds to a dot product
} prepared_queries;

// Queries that read one head of one sequence. Of all those, number i is query head i % sharing of the
// sequence's row i / sharing. The block has `count` of them, from number `first`.
typedef struct {
    const prism_attend_args *args;
    const head_layout *layout;
    const prism_sequence *sequence;
    int64_t sharing; // query heads for each head of the cache
    int64_t head, first, count;
    prepared_queries queries;
} query_block;

// A query's head in the queries or in the output.
static float *block_head(const query_block *b, const prism_rows *rows, int64_t q) {
    int64_t row = b->sequence->first_row + (b->first + q) / b->sharing;
    return head_at(rows, row, b->head * b->sharing + (b->first + q) % b->sharing);
}

// The last position that a query sees.
static int64_t query_position(const query_block *b, int64_t q) {
    if (b->sequence->visible) return b->sequence->visible - 1;
    return b->sequence->position + (b->first + q) / b->sharing;
}

// The first of the block's queries that sees a position. All later ones see it too.
static int64_t first_to_see(const query_block *b, int64_t position) {
    if (b->sequence->visible) return position < b->sequence->visible ? 0 : b->count;
    return MAX((position - b->sequence->position) * b->sharing - b->first, 0);
}

// The pages that the block's last query sees.
static int64_t pages_seen(const query_block *b) { return query_position(b, b->count - 1) / PAGE_TOKENS + 1; }

// The positions of a page that a query sees.
static int64_t tokens_seen(const query_block *b, int64_t q, int64_t page) {
    return MIN(query_position(b, q) + 1 - page * PAGE_TOKENS, PAGE_TOKENS);
}

// The block's head in a page.
static const uint8_t *block_page(const query_block *b, int64_t page) {
    return cached_head(&b->args->cache, b->layout, b->sequence, page, b->head);
}

// Replaces all but the first `kept` of a page's values.
static void fill_after(float *values, int64_t kept, float filler) {
    for (int i = 0; i < PAGE_TOKENS; i += LANES)
        store(values + i, choose(lane_numbers() + i < (int32_t)kept, load(values + i), splat(filler)));
}

// Hides from `count` queries, from `first` on, the positions of a page that come after their own.
static void hide_future(const query_block *b, int64_t page, float (*scores)[PAGE_TOKENS], int64_t first,
                        int64_t count) {
    int64_t masked = MIN(first_to_see(b, (page + 1) * PAGE_TOKENS - 1) - first, count);
    for (int64_t i = 0; i < masked; i++)
        fill_after(scores[i], tokens_seen(b, first + i, page), -INFINITY);
}

INLINE vfloat combine(vfloat a, vfloat b, bool largest) { return largest ? greater(a, b) : a + b; }

// Writes the largest lane of each of up to LANES vectors, or the sum of its lanes. It may write junk after
// those, up to LANES results. Every vector is folded in half again and again, so its result does not depend
// on the others.
INLINE void reduce_each(float *results, const vfloat *vectors, int64_t count, bool largest) {
    if (count <= LANES / 4) {
        for (int64_t i = 0; i < count; i++) {
            vfloat v = vectors[i];
            UNROLLED_FOR (int bit = LANE_BITS - 1; bit >= 0; bit--)
                v = combine(v, (vfloat)swap_lanes((vint)v, 1 << bit), largest);
            results[i] = v[0];
        }
        return;
    }
    // Two vectors that are folded together take no more lanes than one did.
    vint folded[LANES];
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        folded[i] = (vint)vectors[i < count ? i : 0];
    UNROLLED_FOR (int round = 1; round <= LANE_BITS; round++) {
        int left = LANES >> round;
        UNROLLED_FOR (int i = 0; i < left; i++) {
            vfloat low = (vfloat)interleave(folded[i], folded[i + left], 0);
            vfloat high = (vfloat)interleave(folded[i], folded[i + left], 1);
            folded[i] = (vint)combine(low, high, largest);
        }
    }
    store_int(results, folded[0]);
}

// Writes the top score of each of up to LANES queries, as reduce_each does.
INLINE void find_tops(float *tops, float (*scores)[PAGE_TOKENS], int64_t count) {
    vfloat largest[LANES];
    for (int64_t q = 0; q < count; q++) {
        largest[q] = load(scores[q]);
        UNROLLED_FOR (int i = LANES; i < PAGE_TOKENS; i += LANES)
            largest[q] = greater(largest[q], load(scores[q] + i));
    }
    reduce_each(tops, largest, count, true);
}

// A softmax that is not yet divided. With the weight e^(score - tops[q]) for each position so far, totals[q]
// is the sum of the weights, and the outputs are the sums of the weighted values.
typedef struct {
    float *tops, *totals; // with room for whole vectors
    float *outputs;       // [slab][query][SLAB]
    int64_t capacity;
} softmax_sums;

static float *output_slab(const softmax_sums *sums, int64_t slab, int64_t q) {
    return sums->outputs + (slab * sums->capacity + q) * SLAB;
}

// The factors that bring earlier sums and new ones to the higher of their two tops.
typedef struct {
    vfloat keep, share;
} rescaling;

// rise is the new top minus the earlier one.
INLINE rescaling rescale(vfloat rise) {
    vfloat shrink = exponential(-(vfloat)magnitude(rise));
    vint rises = rise > splat(0);
    return (rescaling){.keep = choose(rises, shrink, splat(1)), .share = choose(rises, splat(1), shrink)};
}

// The pages of one run that a block sees.
typedef struct {
    int64_t first, count;
    const uint8_t *next; // the head that the thread reads after these, or null
} page_run;

// The head that follows number i of a run's pages, or null.
static const uint8_t *head_after(const query_block *b, const page_run *run, int64_t i) {
    return i + 1 < run->count ? block_page(b, run->first + i + 1) : run->next;
}
