// A program that nothing can be preloaded into.
#include <cstdio>

int main() {
  std::puts("static");
  return 0;
}
