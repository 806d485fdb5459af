// What the float and the integer kernel of attention share: a block of queries, the pages that it sees, and
// the sums that it takes from a run of them.

// A run is the pages that one thread takes together. Its length shapes the rounding of every result.
enum { RUN_PAGES = 4, RUN_TOKENS = RUN_PAGES * PAGE_TOKENS };

enum { MAX_QUERIES = 96 };

// Queries that read one head of one sequence. Of all those, number i is query head i % sharing of the
// sequence's row i / sharing. The block has `count` of them, from number `first`.
typedef struct {
    const prism_attend_args *args;
    const head_layout *layout;
    const prism_sequence *sequence;
    int64_t sharing; // query heads for each head of the cache
    int64_t head, first, count;
} query_block;

static float *block_head(const query_block *b, const prism_rows *rows, int64_t q) {
    int64_t row = b->sequence->first_row + (b->first + q) / b->sharing;
    return head_at(rows, row, b->head * b->sharing + (b->first + q) % b->sharing);
}

static int64_t query_position(const query_block *b, int64_t q) {
    return b->sequence->position + (b->first + q) / b->sharing;
}

// The first of the block's queries that sees a position. All later ones see it too.
static int64_t first_to_see(const query_block *b, int64_t position) {
    return MAX((position - b->sequence->position) * b->sharing - b->first, 0);
}

// The pages that the block's last query sees.
static int64_t pages_seen(const query_block *b) { return query_position(b, b->count - 1) / PAGE_TOKENS + 1; }

// The positions of a page that a query sees.
static int64_t tokens_seen(const query_block *b, int64_t q, int64_t page) {
    return MIN(query_position(b, q) + 1 - page * PAGE_TOKENS, PAGE_TOKENS);
}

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
    int64_t hidden_from = MIN(first_to_see(b, (page + 1) * PAGE_TOKENS - 1) - first, count);
    for (int64_t i = 0; i < hidden_from; i++)
        fill_after(scores[i], tokens_seen(b, first + i, page), -INFINITY);
}

// Gives lane i the largest lane of vectors[i], or the sum of its lanes. Every vector is reduced in the same
// order, so a result does not depend on its lane. It overwrites the vectors.
INLINE vfloat reduce_each(vfloat vectors[LANES], bool largest) {
    UNROLLED_FOR (int round = 1; round <= LANE_BITS; round++) {
        int count = LANES >> round;
        UNROLLED_FOR (int i = 0; i < count; i++) {
            vfloat low = (vfloat)interleave((vint)vectors[i], (vint)vectors[i + count], 0);
            vfloat high = (vfloat)interleave((vint)vectors[i], (vint)vectors[i + count], 1);
            vectors[i] = largest ? greater(low, high) : low + high;
        }
    }
    return vectors[0];
}

// Gives lane i the top score of query i, for up to LANES queries.
INLINE vfloat top_scores(float (*scores)[PAGE_TOKENS], int64_t count) {
    vfloat tops[LANES];
    UNROLLED_FOR (int q = 0; q < LANES; q++) {
        const float *row = scores[q < count ? q : 0];
        tops[q] = load(row);
        UNROLLED_FOR (int i = LANES; i < PAGE_TOKENS; i += LANES)
            tops[q] = greater(tops[q], load(row + i));
    }
    return reduce_each(tops, true);
}

// A softmax that is not yet divided. With the weight e^(score - tops[q]) for each position so far, totals[q]
// is the sum of the weights, and the outputs are the sums of the weighted values.
typedef struct {
    float *tops, *totals;
    float *outputs; // [slab][query][SLAB]
    int64_t capacity;
} softmax_sums;

static float *output_slab(const softmax_sums *sums, int64_t slab, int64_t q) {
    return sums->outputs + (slab * sums->capacity + q) * SLAB;
}

// The pages of one run that a block sees, and the page that the thread reads after them, or null.
typedef struct {
    int64_t first, count;
    const uint8_t *next;
} page_run;

// The page that follows number i of a run, or null.
static const uint8_t *page_after(const query_block *b, const page_run *run, int64_t i) {
    return i + 1 < run->count ? block_page(b, run->first + i + 1) : run->next;
}
