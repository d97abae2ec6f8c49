/* The pool as a C compiler sees it: costs by value, nested loops and a reduction of a struct. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#include "trimtab/trimtab.h"

#define REQUIRE(condition) require(condition, #condition)

enum { kRows = 37, kColumns = 1001, kCells = kRows * kColumns };

static const trimtab_cost kHuge = {.bytes = 0, .operations = 1e10};
static float cells[kCells];

static void require(int holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", condition);
  abort();
}

static float value_of(size_t cell) { return 1.0F / (float)(cell % 977 + 1); }

static void add_to_cells(void* row, size_t begin, size_t end) {
  const size_t first = *(const size_t*)row * kColumns;
  for (size_t cell = first + begin; cell < first + end; ++cell) cells[cell] += value_of(cell);
}

static void add_to_rows(void* cost, size_t begin, size_t end) {
  for (size_t row = begin; row < end; ++row) {
    REQUIRE(trimtab_parallel_for(kColumns, *(trimtab_cost*)cost, add_to_cells, &row) == TRIMTAB_OK);
  }
}

struct Total {
  float sum;
  size_t count;
};

static void total_of(void* values, size_t begin, size_t end, void* partial) {
  struct Total* total = partial;
  for (size_t cell = begin; cell < end; ++cell) total->sum += ((const float*)values)[cell];
  total->count = end - begin;
}

static void add_totals(void* values, void* result, const void* partial) {
  (void)values;
  ((struct Total*)result)->sum += ((const struct Total*)partial)->sum;
  ((struct Total*)result)->count += ((const struct Total*)partial)->count;
}

static float fill_and_sum(size_t threads, trimtab_cost cost) {
  REQUIRE(trimtab_set_pool_size(threads) == TRIMTAB_OK);
  for (size_t cell = 0; cell < kCells; ++cell) cells[cell] = 0;
  REQUIRE(trimtab_parallel_for(kRows, cost, add_to_rows, &cost) == TRIMTAB_OK);
  for (size_t cell = 0; cell < kCells; ++cell) REQUIRE(cells[cell] == value_of(cell));

  struct Total total = {0, 0};
  REQUIRE(trimtab_parallel_reduce(kCells, cost, total_of, add_totals, cells, &total,
                                  sizeof total) == TRIMTAB_OK);
  REQUIRE(total.count == kCells);
  return total.sum;
}

/* Ends only if both items run at once. */
static void meet(void* arrived, size_t begin, size_t end) {
  REQUIRE(end == begin + 1);
  atomic_fetch_add((atomic_int*)arrived, 1);
  while (atomic_load((atomic_int*)arrived) < 2) thrd_yield();
}

int main(void) {
  const trimtab_cost costs[] = {{0, 0}, {8, 2}, kHuge};
  for (size_t index = 0; index < sizeof costs / sizeof *costs; ++index) {
    const float serial = fill_and_sum(1, costs[index]);
    REQUIRE(fill_and_sum(3, costs[index]) == serial);
    REQUIRE(fill_and_sum(72, costs[index]) == serial);
  }

  atomic_int arrived = 0;
  REQUIRE(trimtab_parallel_for(2, kHuge, meet, &arrived) == TRIMTAB_OK);

  const trimtab_cost bad = {.bytes = 1, .operations = -1};
  REQUIRE(trimtab_parallel_for(2, bad, meet, NULL) == TRIMTAB_INVALID_ARGUMENT);
  REQUIRE(strstr(trimtab_last_error(), "operations") != NULL);
  return 0;
}
