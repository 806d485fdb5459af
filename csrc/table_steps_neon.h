// The inner loops of product_table_neon.h, which sum one block's table entries for one token or two.
//
// They are assembly because `tbl` and `ld1` take lists of consecutive registers, which compilers get by
// copying vectors about: a fifth more instructions, and spills. The sums are operands; the rest is fixed:
//
//   v12-v15  four vectors of indices, while unpacking    v24-v27  tables
//   v16-v23  a step's indices, or a pair's nibbles       v28-v31  the entries found
//   x9, x10  addresses and counts                        v11      the mask of a low nibble

enum { ROW_VECTORS = 8, STEP_TABLE_BYTES = 2 * 16 };

// A 16-bit sum for each row of a block, plus SUM_BIAS so that none is negative. Coarse steps and fine ones
// bring at most 3 · 2 · 16 · 97 and 32 · 2 · 124.
typedef vushort block_sums[ROW_VECTORS];
enum { SUM_BIAS = 0x8000 };

// One token's operands for a group.
typedef struct {
    const int8_t *tables;       // of the coarse steps, then of every step
    const uint8_t *coarse_list; // the numbers of the coarse steps
} token_tables;

// clang-format off

// Applies an instruction to each of the operands name0 to name7.
#define EACH_SUM(instruction, name)                                                                          \
    instruction("%[" name "0]") instruction("%[" name "1]") instruction("%[" name "2]")                      \
    instruction("%[" name "3]") instruction("%[" name "4]") instruction("%[" name "5]")                      \
    instruction("%[" name "6]") instruction("%[" name "7]")

#define SUM_OPERANDS(name, sums)                                                                             \
    [name##0] "=&w"(sums[0]), [name##1] "=&w"(sums[1]), [name##2] "=&w"(sums[2]), [name##3] "=&w"(sums[3]),  \
    [name##4] "=&w"(sums[4]), [name##5] "=&w"(sums[5]), [name##6] "=&w"(sums[6]), [name##7] "=&w"(sums[7])

#define FIXED_REGISTERS                                                                                      \
    "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", \
    "v31", "x9", "x10", "cc", "memory"

// Coarse steps come first, and are then shifted to their weight. So is this start, which becomes SUM_BIAS.
_Static_assert(COARSE_SHIFT == 4 && 0x0800 << COARSE_SHIFT == SUM_BIAS, "the next two lines have these");
#define START_SUM(sum) "movi " sum ".8h, #0x08, lsl #8\n"
#define SHIFT_SUM(sum) "shl " sum ".8h, " sum ".8h, #4\n"

// Loads eight vectors into v16-v23, and advances the address.
#define LOAD_ROWS(address)                                                                                   \
    "ld1 {v16.16b-v19.16b}, [" address "], #64\n"                                                            \
    "ld1 {v20.16b-v23.16b}, [" address "], #64\n"

#define FIRST_TABLES "{v24.16b, v25.16b}"
#define SECOND_TABLES "{v26.16b, v27.16b}"

// Looks up the indices in one register, by way of another, and adds the entries to a sum.
#define ADD_ENTRIES(sum, tables, indices, found)                                                             \
    "tbl v" #found ".16b, " tables ", v" #indices ".16b\n"                                                   \
    "sadalp " sum ".8h, v" #found ".16b\n"

// Applies a step to each vector of rows: to the operand of its sum, its register among v16-v23, and two
// spare registers for indices and two for entries, which take turns.
#define EACH_VECTOR(step, name)                                                                              \
    step("%[" name "0]", 16, 12, 13, 28, 29) step("%[" name "1]", 17, 14, 15, 30, 31)                        \
    step("%[" name "2]", 18, 12, 13, 28, 29) step("%[" name "3]", 19, 14, 15, 30, 31)                        \
    step("%[" name "4]", 20, 12, 13, 28, 29) step("%[" name "5]", 21, 14, 15, 30, 31)                        \
    step("%[" name "6]", 22, 12, 13, 28, 29) step("%[" name "7]", 23, 14, 15, 30, 31)

// An index is a nibble, plus 16 in the bytes of a step's second run. That bit stays in v12-v15 for good, and
// one instruction puts the nibbles of another register below it.
#define SECOND_RUN_BITS(to) "movi v" #to ".8h, #0x10, lsl #8\n"
#define LOW_NIBBLES(to, from) "bit v" #to ".16b, v" #from ".16b, v11.16b\n"
#define HIGH_NIBBLES(to, from) "sri v" #to ".16b, v" #from ".16b, #4\n"

// A coarse step, whose nibbles v26 shifts to the low half.
#define PACKED_COARSE_STEP(sum, nibbles, low, high, found, more_found)                                       \
    "ushl v" #nibbles ".16b, v" #nibbles ".16b, v26.16b\n"                                                   \
    LOW_NIBBLES(low, nibbles)                                                                                \
    ADD_ENTRIES(sum, FIRST_TABLES, low, found)

// Both steps of a pair. Not every pipe can do `sri` and `sadalp`, so they are spread among the rest.
#define PACKED_PAIR(sum, nibbles, low, high, found, more_found)                                              \
    HIGH_NIBBLES(high, nibbles)                                                                              \
    LOW_NIBBLES(low, nibbles)                                                                                \
    "tbl v" #found ".16b, " SECOND_TABLES ", v" #high ".16b\n"                                               \
    "tbl v" #more_found ".16b, " FIRST_TABLES ", v" #low ".16b\n"                                            \
    "sadalp " sum ".8h, v" #found ".16b\n"                                                                   \
    "sadalp " sum ".8h, v" #more_found ".16b\n"

// Sums a block for one token, unpacking as it goes, and prefetches as much from `ahead` on. The counts of
// steps must be constants, so this is a macro. It advances the addresses that it is given.
#define SUM_PACKED(step_count, coarse_count, nibbles, ahead, token, sums)                                    \
    __asm__(                                                                                                 \
        "movi v11.16b, #0x0f\n"                                                                              \
        SECOND_RUN_BITS(12) SECOND_RUN_BITS(13) SECOND_RUN_BITS(14) SECOND_RUN_BITS(15)                      \
        EACH_SUM(START_SUM, "a")                                                                             \
                                                                                                             \
        ".rept %c[coarse]\n"                                                                                 \
        "ldrb w10, [%[list]], #1\n"                                                                          \
        "lsr x9, x10, #1\n"                                                                                  \
        "add x9, %[rows], x9, lsl #7\n" /* the step's pair */                                                \
        "sbfiz w10, w10, #2, #1\n"      /* -4 for an odd step, else 0 */                                     \
        "dup v26.16b, w10\n"                                                                                 \
        LOAD_ROWS("x9")                                                                                      \
        "ld1 " FIRST_TABLES ", [%[tables]], #32\n"                                                           \
        EACH_VECTOR(PACKED_COARSE_STEP, "a")                                                                 \
        ".endr\n"                                                                                            \
        EACH_SUM(SHIFT_SUM, "a")                                                                             \
                                                                                                             \
        "mov x10, #%c[steps]\n"                                                                              \
        "1:\n"                                                                                               \
        "prfm pldl1keep, [%[fetch]]\n"                                                                       \
        "prfm pldl1keep, [%[fetch], #64]\n"                                                                  \
        "add %[fetch], %[fetch], #128\n"                                                                     \
        LOAD_ROWS("%[rows]")                                                                                 \
        "ld1 {v24.16b-v27.16b}, [%[tables]], #64\n"                                                          \
        EACH_VECTOR(PACKED_PAIR, "a")                                                                        \
        "subs x10, x10, #2\n"                                                                                \
        "b.ne 1b\n"                                                                                          \
        : SUM_OPERANDS(a, sums), [rows] "+r"(nibbles), [fetch] "+r"(ahead),                                  \
          [tables] "+r"(token.tables), [list] "+r"(token.coarse_list)                                        \
        : [steps] "i"(step_count), [coarse] "i"(coarse_count)                                                \
        : "v11", "v12", "v13", "v14", "v15", FIXED_REGISTERS)

// One step of a token, from the indices in v16-v23.
#define UNPACKED_VECTOR(sum, indices, low, high, found, more_found)                                          \
    ADD_ENTRIES(sum, FIRST_TABLES, indices, found)
#define UNPACKED_STEP(name)                                                                                  \
    "ld1 " FIRST_TABLES ", [%[" name "_tables]], #32\n"                                                      \
    EACH_VECTOR(UNPACKED_VECTOR, name)

#define UNPACKED_COARSE_STEPS(name)                                                                          \
    EACH_SUM(START_SUM, name)                                                                                \
    ".rept %c[coarse]\n"                                                                                     \
    "ldrb w9, [%[" name "_list]], #1\n"                                                                      \
    "add x9, %[rows], x9, lsl #7\n"                                                                          \
    LOAD_ROWS("x9")                                                                                          \
    UNPACKED_STEP(name)                                                                                      \
    ".endr\n"                                                                                                \
    EACH_SUM(SHIFT_SUM, name)

// Sums a block for two tokens, from the unpacked indices of each step. It advances the tokens' addresses.
#define SUM_UNPACKED(step_count, coarse_count, indices, tokens, sums)                                        \
    __asm__(                                                                                                 \
        UNPACKED_COARSE_STEPS("a")                                                                           \
        UNPACKED_COARSE_STEPS("b")                                                                           \
        "mov x9, %[rows]\n"                                                                                  \
        "mov x10, #%c[steps]\n"                                                                              \
        "1:\n"                                                                                               \
        ".rept 4\n"                                                                                          \
        LOAD_ROWS("x9")                                                                                      \
        UNPACKED_STEP("a")                                                                                   \
        UNPACKED_STEP("b")                                                                                   \
        ".endr\n"                                                                                            \
        "subs x10, x10, #4\n"                                                                                \
        "b.ne 1b\n"                                                                                          \
        : SUM_OPERANDS(a, sums[0]), SUM_OPERANDS(b, sums[1]),                                                \
          [a_tables] "+&r"(tokens[0].tables), [a_list] "+&r"(tokens[0].coarse_list),                         \
          [b_tables] "+&r"(tokens[1].tables), [b_list] "+&r"(tokens[1].coarse_list)                          \
        : [rows] "r"(indices), [steps] "i"(step_count), [coarse] "i"(coarse_count)                           \
        : FIXED_REGISTERS)

// clang-format on
