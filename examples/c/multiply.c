// Multiplies a 1-bit matrix by a vector. Build it with:
//
//     cc multiply.c -static $(pkg-config --static --cflags --libs prism)
#include <prism.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 2, COLUMNS = 128, GGUF_Q1_0 = 41, ALIGNMENT = 64 };

// A Q1_0 block is a float16 scale, then a bit for each weight: set for +scale, clear for -scale.
static const struct {
    uint16_t scale;
    uint8_t signs[COLUMNS / 8];
} blocks[ROWS] = {
    {0x3C00, {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF}}, // 96 of +1, 32 of -1
    {0x3800, {0}},                                                                      // 128 of -0.5
};

static void require(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s\n", otherwise);
    exit(1);
}

static void *allocate(int64_t bytes) {
    void *memory = aligned_alloc(ALIGNMENT, (size_t)(bytes / ALIGNMENT + 1) * ALIGNMENT);
    require(memory != NULL, "out of memory");
    return memory;
}

static prism_rows one_row(float *data, int64_t width) {
    return (prism_rows){
        .data = data, .count = 1, .stride = width, .heads = 1, .head_stride = width, .width = width};
}

int main(void) {
    require(prism_abi_version() == PRISM_ABI_VERSION, "the library and its header are of different versions");
    int64_t isa = PRISM_I8MM;
    while (!prism_supports(isa))
        isa--;

    // Variant 0 is much faster, and rounds the input.
    prism_matrix matrix = {.type = GGUF_Q1_0, .variant = PRISM_EXACT, .rows = ROWS, .columns = COLUMNS};
    matrix.data = allocate(prism_matrix_bytes(isa, &matrix));
    require(prism_pack(isa, &matrix, 0, ROWS, blocks) == PRISM_OK, "cannot pack the weights");

    float input[COLUMNS], output[ROWS];
    for (int i = 0; i < COLUMNS; i++)
        input[i] = 1;
    prism_target target = {.matrix = matrix, .output = one_row(output, ROWS)};
    prism_multiply_args args = {.input = one_row(input, COLUMNS), .targets = &target, .target_count = 1};

    prism_pool *pool = prism_pool_new(isa, 2);
    require(pool != NULL, "cannot start threads");
    prism_call call = {0};
    int64_t status;
    while ((status = prism_run(pool, PRISM_MULTIPLY, &args, &call)) == PRISM_NEEDS_SCRATCH) {
        free(call.scratch);
        call.scratch = allocate(call.scratch_bytes = call.scratch_needed);
    }
    require(status == PRISM_OK, "the product failed");
    printf("%.0f %.0f\n", output[0], output[1]); // 64 -64

    prism_pool_free(pool);
    free(call.scratch);
    free(matrix.data);
    return 0;
}
