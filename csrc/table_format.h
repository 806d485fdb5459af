// Low-bit products by table look-up: what the instruction sets share. docs/architecture.md has a worked
// example.
//
// A run of a few inputs has only a few possible weighted sums. They are computed once for each token and
// rounded to bytes, and the weights become indices into that table. In a step, a byte shuffle looks up a few
// runs for each row of a panel, and a multiply-add sums what it found.
//
// The multiply-add's other operand is a small integer for each run, its multiplier, by which the run's table
// was divided. Every table therefore fills its bytes, and an outlier coarsens only its own run.
//
// Run j of a group takes inputs j, j + runs, j + 2 · runs and so on, so that a vector of consecutive inputs
// belongs to consecutive runs. Inputs past the group's end count as zero.
//
// A block is one group of a panel: the indices and any signs of each step, then each row's scale as a half. A
// table_*.h supplies the following for one instruction set, and product_table.h puts the loops around it:
//
//   TABLE_FORMATS                 a name and a table_format for each layout
//   INDEX_VECTORS, SUM_VECTORS    the vectors that a step's indices unpack to, and that hold a token's sums
//   SIGN_BYTES, TOKEN_BYTES       the size of a block's signs, and of one token's tables for a group
//   SCALE_PER_GROUP               whether each group of inputs has a float scale, or only the whole row
//   tile_tokens, signed_steps     how many tokens fit the registers; how many steps, the first, have signs
//   unpacked_step                 one step of a block, ready to use
//   pack_indices, unpack_step, round_tables, add_step, row_sums

typedef struct {
    int run;   // the most inputs in a run
    int runs;  // in a group
    int steps; // that look all of them up
    int group; // the weights of a row that share a scale
} table_format;

enum { ROW_VECTORS = 4, TABLE_ROWS = ROW_VECTORS * LANES };

// The levels of one group of a panel. Each word has four consecutive levels of one row in each lane.
typedef struct {
    const vint *words[ROW_VECTORS];
} group_levels;

// Entries are first summed with eight bits of fraction, so that each is rounded only once.
enum { FRACTION_BITS = 8, ENTRY_ONE = 1 << FRACTION_BITS, ENTRY_HALF = ENTRY_ONE / 2 };

// The size of the largest entry. It is just under 127 so that inputs of equal size, which `prism verify`
// uses, give whole entries.
INLINE float top_entry(table_format f) { return f.run == 2 ? 124 : 126; }

// The smallest multipliers, from 1 to 255, that cover runs of these sizes. A size may pass its multiplier by
// a rounding error, for which top_entry leaves room.
INLINE vint multipliers_for(vfloat sizes) {
    vint covering = nearest_int(sizes + 0.499f);
    return larger(covering & 255, splat_int(1));
}

// What turns inputs, in the units of their sizes, into fixed-point parts of entries.
INLINE vfloat entry_factors(table_format f, vint multipliers) {
    return top_entry(f) * ENTRY_ONE / to_float(multipliers);
}

// Two vectors of indices share one of bytes, a nibble each.
INLINE vint join_nibbles(vint low, vint high) { return low | (vint)((vuint)high << 4); }
INLINE vint low_nibbles(vint joined) { return joined & 0x0f0f0f0f; }
INLINE vint high_nibbles(vint joined) { return (vint)((vuint)joined >> 4) & 0x0f0f0f0f; }
