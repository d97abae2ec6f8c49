/* A loop and a sum on the pool, from C.   cc loops.c $(pkg-config --cflags --libs trimtab) */
#include <stdio.h>
#include <trimtab/trimtab.h>

enum { kCount = 1000000 };

static void fill(void* context, size_t begin, size_t end) {
  double* terms = context;
  for (size_t i = begin; i < end; ++i) terms[i] = 1 / ((double)(i + 1) * (double)(i + 1));
}

static void sum_block(void* context, size_t begin, size_t end, void* partial) {
  const double* terms = context;
  double sum = 0;
  for (size_t i = begin; i < end; ++i) sum += terms[i];
  *(double*)partial = sum;
}

static void add(void* context, void* result, const void* partial) {
  (void)context;
  *(double*)result += *(const double*)partial;
}

int main(void) {
  static double terms[kCount];
  const trimtab_cost cost = {.bytes = sizeof(double), .operations = 3};
  const trimtab_cost unknown = {0, 0}; /* The pool times such a loop. */
  double sum = 0;
  if (trimtab_parallel_for(kCount, cost, fill, terms) ||
      trimtab_parallel_reduce(kCount, unknown, sum_block, add, terms, &sum, sizeof sum)) {
    fprintf(stderr, "%s\n", trimtab_last_error());
    return 1;
  }
  printf("sum: %.6f\n", sum);
  return 0;
}
