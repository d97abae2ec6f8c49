/* Loads, runs and unloads the library that its argument names, twice, without sharing symbols. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  printf("runtime_was_loaded %d\n", dlopen("libstdc++.so.6", RTLD_NOW | RTLD_NOLOAD) != NULL);
  for (int round = 0; round < 2; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (plugin == NULL) return 1;
    ((void (*)(void))dlsym(plugin, "plugin_main"))();
    dlclose(plugin);
  }
  return 0;
}
