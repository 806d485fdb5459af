// A kernel library of another version, in which running any kernel is a crash.
#include <stdint.h>
#include <stdlib.h>

int64_t prism_abi_version(void) { return 999; }
void prism_supports(void) { abort(); }
void prism_pool_new(void) { abort(); }
void prism_pool_free(void) { abort(); }
void prism_run(void) { abort(); }
void prism_matrix_bytes(void) { abort(); }
void prism_pack(void) { abort(); }
void prism_cache_head_bytes(void) { abort(); }
