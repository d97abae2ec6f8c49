// glibc's allocator under another library's name. Trimtab knows nothing of what that keeps, and so
// leaves it no large block.
#include <stddef.h>

// NOLINTBEGIN(readability-identifier-naming)
void* __libc_malloc(size_t size);
// NOLINTEND(readability-identifier-naming)

__attribute__((visibility("default"))) void* malloc(size_t size) { return __libc_malloc(size); }
