// glibc's calls for looking at its heap and tuning it, which must take the heap's blocks in too.
#pragma once

#include <cstddef>
#include <cstdio>

namespace trimtab::hooks::guards {

/// The fields of `struct mallinfo` and of `struct mallinfo2`, which glibc has only from 2.33.
template <class Number>
struct Totals {
  Number arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

Totals<int> on_mallinfo(Totals<int> (*real)());
Totals<std::size_t> on_mallinfo2(Totals<std::size_t> (*real)());
int on_malloc_info(int (*real)(int, FILE*), int options, FILE* to);
void on_malloc_stats(void (*real)());
int on_mallopt(int (*real)(int, int), int parameter, int value);

}  // namespace trimtab::hooks::guards
