/* A heap with a limit, from C.   cc heap.c $(pkg-config --cflags --libs trimtab) */
#include <stdio.h>
#include <string.h>
#include <trimtab/trimtab.h>

#define MIB ((size_t)1 << 20)

static int fail(trimtab_heap* heap) {
  fprintf(stderr, "%s\n", trimtab_last_error());
  trimtab_heap_destroy(heap);
  return 1;
}

int main(void) {
  trimtab_heap* heap = NULL;
  if (trimtab_heap_create(64 * MIB, &heap) != TRIMTAB_OK) return fail(NULL);

  void* block = NULL;
  if (trimtab_heap_allocate(heap, 8 * MIB, 0, &block) != TRIMTAB_OK) return fail(heap);
  memset(block, 1, 8 * MIB);
  if (trimtab_heap_reallocate(heap, 32 * MIB, &block) != TRIMTAB_OK) return fail(heap);

  /* A request beyond the limit fails, and leaves the block as it was. */
  if (trimtab_heap_reallocate(heap, 128 * MIB, &block) == TRIMTAB_OUT_OF_MEMORY) {
    printf("refused: %s\n", trimtab_last_error());
  }

  trimtab_heap_stats stats;
  if (trimtab_heap_get_stats(heap, &stats, sizeof stats) != TRIMTAB_OK) return fail(heap);
  printf("live: %zu MiB\n", (size_t)stats.live / MIB);

  trimtab_heap_deallocate(heap, block);
  trimtab_heap_destroy(heap);
  return 0;
}
