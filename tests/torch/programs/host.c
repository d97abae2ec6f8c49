/* Takes steps from its command line, in a process that does not start with libtorch:
 *   open FILE   opens a library as .NET does      call NAME   calls a function of the last one
 *   enable      calls trimtab_enable()            close       closes the last one
 * Then it prints the files that are mapped, and the statistics. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include <trimtab/trimtab.h>

static int fail(const char* message) {
  fprintf(stderr, "host: %s\n", message);
  return 1;
}

static int report(void) {
  char text[8192];
  FILE* maps = fopen("/proc/self/maps", "r");
  if (maps == NULL) return fail("cannot read its mappings");
  while (fgets(text, sizeof text, maps) != NULL) {
    if (strchr(text, '/') != NULL) printf("mapped %s", strchr(text, '/'));
  }
  fclose(maps);
  trimtab_stats(text, sizeof text);
  printf("stats %s\n", text);
  return 0;
}

int main(int argc, char** argv) {
  void* library = NULL;
  for (int i = 1; i < argc; ++i) {
    if (strcmp(argv[i], "enable") == 0) {
      trimtab_enable();
    } else if (strcmp(argv[i], "close") == 0 && library != NULL) {
      dlclose(library);
      library = NULL;
    } else if (strcmp(argv[i], "open") == 0 && i + 1 < argc) {
      library = dlopen(argv[++i], RTLD_LAZY | RTLD_LOCAL);
      if (library == NULL) return fail(dlerror());
    } else if (strcmp(argv[i], "call") == 0 && i + 1 < argc) {
      void (*function)(void) = (void (*)(void))dlsym(library, argv[++i]);
      if (function == NULL) return fail(dlerror());
      function();
    } else {
      return fail("unknown step");
    }
    /* Trimtab's own calls of the loader must leave no error for the program to find. */
    const char* stray = dlerror();
    if (stray != NULL) return fail(stray);
  }
  return report();
}
