// Decodes the blocks of every quantised GGUF type into one form, the levels and scales of a level_format.
#include "layouts.h"

enum { SPAN = 256 };

// Up to SPAN weights of a row. Nested formats use one half of each kind, times the small integers.
typedef struct {
    uint8_t level[SPAN];
    uint16_t scale[8], offset[8];
    int8_t sub_scale[16], sub_offset[16];
} level_span;

// The values of the IQ4 levels, plus 128.
static const uint8_t iq4_codebook[16] = {1,   24,  45,  63,  79,  93,  106, 118,
                                         129, 141, 153, 166, 181, 197, 217, 241};

enum { HALF_SIGN = 0x8000, HALF_EXPONENT = 0x7c00 };

INLINE uint16_t half_at(const uint8_t *p) { return (uint16_t)(p[0] | p[1] << 8); }

// Each of `bytes` bytes holds `fields` fields of `width` bits. Field f of byte i is or-ed into level f ·
// bytes + i.
INLINE void add_fields(uint8_t *restrict level, const uint8_t *restrict p, int bytes, int fields, int width,
                       int shift) {
    UNROLLED_FOR (int f = 0; f < fields; f++)
        for (int i = 0; i < bytes; i++)
            level[f * bytes + i] |= (p[i] >> f * width & ((1 << width) - 1)) << shift;
}

// Times this, bit i of a nibble lands at the bottom of byte i.
enum { SPREAD_NIBBLE = 0x00204081 };

// The 32 bits at p become the fifth bits of consecutive levels.
INLINE void add_fifth_bits(uint8_t *level, const uint8_t *p) {
    UNROLLED_FOR (int i = 0; i < 8; i += 4) {
        typedef uint32_t words __attribute__((vector_size(16)));
        words nibbles = (uint32_t)load_word(p) >> ((words){0, 4, 8, 12} + 4 * i) & 15;
        words levels;
        memcpy(&levels, level + 4 * i, sizeof levels);
        levels |= (nibbles * SPREAD_NIBBLE & 0x01010101) << 4;
        memcpy(level + 4 * i, &levels, sizeof levels);
    }
}

// Consecutive bits become consecutive levels, 0 or 2.
INLINE void spread_bits(uint8_t *level, const uint8_t *p, int bytes) {
    UNROLLED_FOR (int i = 0; i < bytes; i += LANES) {
        vint v = load_bytes(p + i);
        UNROLLED_FOR (int half = 0; half < 2; half++) {
            vint nibbles = interleave(v, v >> 4, half) & 15;
            store_int(level + 8 * i + half * VECTOR_BYTES, (nibbles * SPREAD_NIBBLE & 0x01010101) << 1);
        }
    }
}

// Consecutive pairs of bits become consecutive levels.
INLINE void spread_pairs(uint8_t *level, const uint8_t *p, int bytes) {
    UNROLLED_FOR (int i = 0; i < bytes; i += LANES) {
        vint v = load_bytes(p + i) & 0xff;
        v = (v | v << 12) & 0x000f000f;
        store_int(level + 4 * i, (v | v << 6) & 0x03030303);
    }
}

// A byte is a base-3 fraction: multiplying by 3 carries the next digit out of its top. Digit n of byte i
// becomes level n · bytes + i. The 16 bytes that end where these do must be readable.
INLINE void spread_trits(uint8_t *level, const uint8_t *p, int bytes, int trits) {
    typedef uint8_t sixteen __attribute__((vector_size(16)));
    int count = MIN(bytes, 16);
    UNROLLED_FOR (int i = 0; i < bytes; i += count) {
        sixteen rest;
        memcpy(&rest, p + i + count - 16, sizeof rest);
        UNROLLED_FOR (int n = 0; n < trits; n++) {
            sixteen digits = -(sixteen)(rest > 85) - (sixteen)(rest > 170);
            memcpy(level + n * bytes + i, (const uint8_t *)&digits + 16 - count, count);
            rest += rest + rest;
        }
    }
}

INLINE void add_two_bit_plane(uint8_t *level, const uint8_t *p, int shift) {
    add_fields(level, p, 32, 4, 2, shift);
    add_fields(level + 128, p + 32, 32, 4, 2, shift);
}

// Q4_K and Q5_K pack eight scales and eight offsets of six bits into 12 bytes. The last four of each keep
// their top two bits in the bytes of the first four.
static void decode_k_scales(const uint8_t *block, level_span *out) {
    const uint8_t *packed = block + 4;
    out->scale[0] = half_at(block);
    out->offset[0] = half_at(block + 2) ^ HALF_SIGN; // the file's offsets are subtracted
    for (int g = 0; g < 4; g++) {
        out->sub_scale[g] = packed[g] & 63;
        out->sub_offset[g] = packed[g + 4] & 63;
        out->sub_scale[g + 4] = (packed[g + 8] & 15) | (packed[g] >> 6) << 4;
        out->sub_offset[g + 4] = (packed[g + 8] >> 4) | (packed[g + 4] >> 6) << 4;
    }
}

// A signed scale of six bits, from the bytes whose low bits are its low four and its high two.
INLINE int8_t six_bit_scale(int low, int high) { return ((low & 15) | (high & 3) << 4) - 32; }

// Decodes a block of 256 weights into levels that start as zeros. gguf's codecs spell out each layout.
static void decode_large_block(enum type_id type, const uint8_t *block, level_span *out) {
    uint8_t *level = out->level;
    switch (type) {
    case TYPE_TQ1_0:
        out->scale[0] = half_at(block + 52);
        out->scale[1] = out->scale[0];
        spread_trits(level, block, 32, 5);
        spread_trits(level + 160, block + 32, 16, 5);
        spread_trits(level + 240, block + 48, 4, 4);
        break;
    case TYPE_TQ2_0:
        out->scale[0] = half_at(block + 64);
        out->scale[1] = out->scale[0];
        add_two_bit_plane(level, block, 0);
        break;
    case TYPE_IQ4_XS:
        out->scale[0] = half_at(block);
        for (int g = 0; g < 8; g++) {
            out->sub_scale[g] = six_bit_scale(block[4 + g / 2] >> g % 2 * 4, half_at(block + 2) >> 2 * g);
            add_fields(level + 32 * g, block + 8 + 16 * g, 16, 2, 4, 0);
        }
        break;
    case TYPE_Q2_K:
        out->scale[0] = half_at(block + 80);
        out->offset[0] = half_at(block + 82) ^ HALF_SIGN;
        for (int g = 0; g < 16; g++) {
            out->sub_scale[g] = block[g] & 15;
            out->sub_offset[g] = block[g] >> 4;
        }
        add_two_bit_plane(level, block + 16, 0);
        break;
    case TYPE_Q3_K:
        out->scale[0] = half_at(block + 108);
        for (int g = 0; g < 16; g++)
            out->sub_scale[g] =
                six_bit_scale(block[96 + g % 8] >> g / 8 * 4, block[104 + g % 4] >> g / 4 * 2);
        add_two_bit_plane(level, block + 32, 0);
        add_fields(level, block, 32, 8, 1, 2);
        break;
    case TYPE_Q4_K:
    case TYPE_Q5_K:
        decode_k_scales(block, out);
        if (type == TYPE_Q5_K) add_fields(level, block + 16, 32, 8, 1, 4);
        for (int i = 0; i < 4; i++)
            add_fields(level + 64 * i, block + (type == TYPE_Q5_K ? 48 : 16) + 32 * i, 32, 2, 4, 0);
        break;
    default: // TYPE_Q6_K
        out->scale[0] = half_at(block + 208);
        memcpy(out->sub_scale, block + 192, 16);
        add_fields(level, block, 64, 2, 4, 0);
        add_fields(level + 128, block + 64, 64, 2, 4, 0);
        add_two_bit_plane(level, block + 128, 4);
    }
}

// Decodes block number i of a span, for the types with smaller blocks.
INLINE void decode_small_block(enum type_id type, const uint8_t *restrict block, int i,
                               level_span *restrict out) {
    const bool has_offset = type == TYPE_Q4_1 || type == TYPE_Q5_1;
    out->scale[i] = half_at(type == TYPE_PTQ1_0 ? block + 26 : block);
    if (has_offset) out->offset[i] = half_at(block + 2);
    const uint8_t *packed = block + (has_offset ? 4 : 2);
    uint8_t *level = out->level;
    switch (type) {
    case TYPE_Q1_0: spread_bits(level + 128 * i, packed, 16); break;
    case TYPE_Q2_0: spread_pairs(level + 64 * i, packed, 16); break;
    case TYPE_PQ2_0: spread_pairs(level + 128 * i, packed, 32); break;
    case TYPE_PTQ1_0: // its scale comes last
        spread_trits(level + 128 * i, block, 16, 5);
        spread_trits(level + 128 * i + 80, block + 16, 8, 5);
        spread_trits(level + 128 * i + 120, block + 24, 2, 4);
        break;
    case TYPE_Q8_0:
        for (int j = 0; j < 32; j++)
            level[32 * i + j] = packed[j] ^ 0x80; // adds 128
        break;
    case TYPE_Q5_0:
    case TYPE_Q5_1:
        add_fifth_bits(level + 32 * i, packed);
        add_fields(level + 32 * i, packed + 4, 16, 2, 4, 0);
        break;
    default: add_fields(level + 32 * i, packed, 16, 2, 4, 0); // TYPE_Q4_0, TYPE_Q4_1, TYPE_IQ4_NL
    }
}

// Decodes a span from `column` on for LANES rows. Rows and columns past the end are zeros.
static void decode_spans(const source_rows *source, int64_t first_row, int64_t column,
                         level_span spans[LANES]) {
    const weight_type *type = source->type;
    int blocks = (int)MIN(SPAN, source->columns - column) / type->block_weights;
    int64_t start = column / type->block_weights * type->block_bytes;
    memset(spans, 0, LANES * sizeof *spans);
    for (int64_t r = 0; r < MIN(LANES, source->rows - first_row); r++) {
        const uint8_t *block = source->data + (first_row + r) * source->row_bytes + start;
        if (type->block_weights == SPAN) {
            decode_large_block(type->id, block, &spans[r]);
        } else {
            for (int i = 0; i < blocks; i++)
                decode_small_block(type->id, block + i * type->block_bytes, i, &spans[r]);
        }
    }
}

// A span of LANES rows, a row in each lane: the form that every layout is packed from.
typedef struct {
    vint levels[SPAN / 4]; // four consecutive levels in a lane
    uint16_t scale[8][LANES], offset[8][LANES];
    level_span rows[LANES];
} lane_span;

static bool all_zero_weights(const uint8_t *level, int count) {
    for (int i = 0; i < count; i++)
        if (level[i] != 1) return false;
    return true;
}

// Gives ternary groups of 64 as groups of 128, or fails. A group of zeros can take its neighbour's scale.
static bool merge_scales(level_span *span) {
    for (int g = 0; g < 2; g++) {
        uint16_t first = span->scale[2 * g];
        uint16_t second = span->scale[2 * g + 1];
        if (first != second && !all_zero_weights(span->level + 128 * g + 64, 64)) {
            if (!all_zero_weights(span->level + 128 * g, 64)) return false;
            first = second;
        }
        span->scale[g] = first;
    }
    return true;
}

// Fills out with a span that has a half-precision scale for each `block` weights: as many as the type has, or
// for two-bit types twice or half as many.
static enum prism_status read_lane_span(const source_rows *source, int64_t first_row, int64_t column,
                                        int block, lane_span *out) {
    int own_block = block_columns(level_formats[source->type->native]);
    int halves = SPAN / own_block;
    int split = block < own_block; // 1 if each scale is given twice
    bool finite = true;
    decode_spans(source, first_row, column, out->rows);
    for (int r = 0; r < LANES; r++) {
        level_span *row = &out->rows[r];
        for (int i = 0; i < halves; i++)
            finite &= (~row->scale[i] & HALF_EXPONENT) && (~row->offset[i] & HALF_EXPONENT);
        if (block > own_block && !merge_scales(row)) return PRISM_NEXT_VARIANT;
        for (int i = 0; i < halves << split; i++) {
            out->scale[i][r] = row->scale[i >> split];
            out->offset[i][r] = row->offset[i];
        }
    }
    transpose_rows(out->rows, sizeof(level_span), SPAN / 4, out->levels, VECTOR_BYTES);
    return finite ? PRISM_OK : PRISM_NON_FINITE;
}
