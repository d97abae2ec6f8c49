/* A program at a fixed address that takes the steps in its arguments, and prints lines of JSON.
 * Any other word is a function of the library that was opened last, and is given the block. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trimtab/trimtab.h>

static void* library;
static void* block;

/* Taking these addresses in code makes this program's PLT entries stand for the functions. */
static void (*volatile own_free)(void*);
static void* (*volatile own_malloc)(size_t);
static void* (*volatile own_dlsym)(void*, const char*);

static void* or_exit(void* result) {
  if (result != NULL) return result;
  fprintf(stderr, "host: %s\n", dlerror());
  exit(1);
}

static int open_flags(const char* step) {
  return (strstr(step, "lazy") ? RTLD_LAZY : RTLD_NOW) | (strstr(step, "deep") ? RTLD_DEEPBIND : 0);
}

static void take(const char* step) {
  if (strcmp(step, "enable") == 0) {
    if (trimtab_enable() != TRIMTAB_OK) abort();
  } else if (strcmp(step, "close") == 0) {
    dlclose(library);
  } else if (strcmp(step, "stats") == 0) {
    char json[4096];
    trimtab_stats(json, sizeof json);
    puts(json);
  } else if (strcmp(step, "base") == 0) {
    Dl_info info;
    dladdr(or_exit(dlsym(library, "make_tensor")), &info);
    printf("%zu\n", (size_t)info.dli_fbase);
  } else if (strcmp(step, "is_free") == 0) {
    puts(block == (void*)own_free ? "true" : "false");
  } else if (strcmp(step, "usable_size") == 0) {
    printf("%zu\n", malloc_usable_size(block));
  } else if (strcmp(step, "free_in_host") == 0) {
    own_free(block);
  } else if (strcmp(step, "trim") == 0) {
    malloc_trim(0);
  } else {
    block = ((void* (*)(void*))or_exit(own_dlsym(library, step)))(block);
  }
}

int main(int count, char** steps) {
  own_free = free;
  own_malloc = malloc;
  own_dlsym = dlsym;
  for (int i = 1; i < count; ++i) {
    const char* path = strchr(steps[i], '=');
    if (path == NULL) {
      take(steps[i]);
    } else { /* now=PATH, lazy=PATH, deep-now=PATH or deep-lazy=PATH */
      char mode[16] = "";
      sscanf(steps[i], "%15[^=]", mode);
      library = or_exit(dlopen(path + 1, open_flags(mode)));
    }
  }
  return 0;
}
