// Low-bit products by table look-up: what the instruction sets share about the tables.
//
// A run of a few inputs has only a few possible weighted sums. They are computed once for each token and
// rounded to bytes, and the weights become indices into that table. One byte shuffle then looks up a step, a
// few runs for each of 16 rows, and one multiply-add applies the signs and sums them.
//
// Run j of a group takes inputs j, j + runs, j + 2 · runs and so on, so that whole vectors can be combined
// when tables are scaled. Inputs past the group's end count as zero.
//
// A table_*.h adds the steps of one instruction set, and product_table.h the loops around them:
//
//   TABLE_FORMATS, TABLE_BLOCK_BYTES   the formats, and the size of a block: one group of 16 rows, then their
//   scales TABLE_BYTES                        the tables of one step TABLE_VECTORS × TABLE_TOKENS       the
//   register tile; a panel is TABLE_VECTORS blocks high pack_table_block, unpack_table_step, write_tables,
//   load_table, add_entries, add_signs, unbias, row_sums

typedef struct {
    int run, runs, steps, group;
} table_format;

enum { BLOCK_ROWS = 16, BLOCK_VECTORS = BLOCK_ROWS / LANES, ENTRIES = 16 };

// One step of a block: where each byte looks, and whether it adds or subtracts what it finds.
typedef struct {
    vint index, sign;
} table_step;

// Entries are summed in 16-bit lanes with eight bits of fraction. Starting from this rounds the high byte and
// adds 128 to it, since the multiply-adds want one unsigned operand.
#define ENTRY_START ((vushort)splat_int((int32_t)0x80808080))

INLINE bool is_ternary(table_format f) { return f.run % 2; }

// Indices are stored as nibbles, two steps in a vector and an odd last step in half of one.
#define NIBBLE_BYTES(steps) ((steps)*VECTOR_BYTES / 2)

INLINE void pack_nibbles(table_format f, const vint *indices, uint8_t *block) {
    for (int s = 0; s + 1 < f.steps; s += 2)
        store_int(block + NIBBLE_BYTES(s), indices[s] | (vint)((vuint)indices[s + 1] << 4));
    if (f.steps % 2) {
        vint last = indices[f.steps - 1], folded = last | (vint)((vuint)swap_lanes(last, LANES / 2) << 4);
        memcpy(block + NIBBLE_BYTES(f.steps - 1), &folded, VECTOR_BYTES / 2);
    }
}

// Returns a step's nibbles in the low half of each byte, under junk.
INLINE vuint unpack_nibbles(table_format f, const uint8_t *block, int step) {
    const uint8_t *nibbles = block + NIBBLE_BYTES(step / 2 * 2);
    if (f.steps % 2 == 0 || step < f.steps - 1) return (vuint)load_int(nibbles) >> step % 2 * 4;
    // The load runs on into the block's signs and scales; only its first half is used.
    vint half = load_int(nibbles);
    return (vuint)shuffle(half, half, lane_numbers() % (LANES / 2)) >>
           (vuint)(lane_numbers() / (LANES / 2) * 4);
}
