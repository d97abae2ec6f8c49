/* Carries out a generated plan with the malloc family. plan.py defines the arguments. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kTemporaries, kQueue, kRandom, kSurvivors, kGrowth, kHandoff, kForks, kObjects, kPause };
enum { kUninitialised, kZeroed, kAligned };
enum { kMostThreads = 64, kMostBuffers = 3, kPage = 4096, kMeetings = 8 };

typedef struct {
  size_t site, source, least, most, divisor, stride, computes, zeros_from;
} Buffer;

typedef struct {
  size_t pattern, threads, steps, width, detail, buffer_count;
  Buffer buffers[kMostBuffers];
} Phase;

typedef struct {
  unsigned char* data;
  size_t size, used, stride;
} Block;

/* Aligned so that no two threads write to one cache line. */
typedef struct {
  _Alignas(128) pthread_t thread;
  uint64_t random, checksum;
  size_t allocations, kept_count;
  Block *blocks, *kept;
} Worker;

static Phase phase;
static Worker workers[kMostThreads];
static size_t team;
static bool dismissed;
static pthread_barrier_t barrier;

static _Noreturn void fail(const char* what) {
  (void)fprintf(stderr, "harm_runner: %s failed\n", what);
  _exit(1);
}

static void require(bool holds, const char* what) {
  if (!holds) fail(what);
}

static void* allocated(void* block) {
  if (!block) fail("an allocation");
  return block;
}

/* An allocator may tell callers apart, so each site is a function of its own. Their messages
   differ, which keeps the compiler from merging them. */
#define SITE(n)                                                                                \
  static void* site_##n(size_t source, size_t size) {                                          \
    void* block = NULL;                                                                        \
    if (source == kUninitialised) block = malloc(size);                                        \
    if (source == kZeroed) block = calloc(size, 1);                                            \
    if (source == kAligned) {                                                                  \
      require(posix_memalign(&block, 32 << (n) % 8, size) == 0, "posix_memalign at site " #n); \
    }                                                                                          \
    return allocated(block);                                                                   \
  }
#define SITE_NAME(n) site_##n,
#define EACH_SITE(f) \
  f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) f(15)
EACH_SITE(SITE)
static void* (*const sites[])(size_t, size_t) = {EACH_SITE(SITE_NAME)};

static size_t below(Worker* self, size_t limit) {
  self->random = self->random * 6364136223846793005U + 1442695040888963407U;
  return (self->random >> 24) % limit;
}

static void note(Worker* self, uint64_t value) {
  self->checksum = self->checksum * 1000003 + value;
}

/* Writes the part of the block that has come into use since the last call. */
static void write_block(Worker* self, Block* block, const Buffer* buffer) {
  const size_t from = block->used;
  const unsigned char value = (unsigned char)(1 + below(self, 255));
  block->used = buffer->divisor ? block->size / buffer->divisor : 0;
  if (block->stride == 1) {
    memset(block->data + from, value, block->used - from);
  } else {
    const size_t first = (from + block->stride - 1) / block->stride * block->stride;
    for (size_t at = first; at < block->used; at += block->stride) block->data[at] = value;
  }
  if (buffer->computes) {
    unsigned char sum = 0;
    for (size_t at = from; at < block->used; ++at) sum += block->data[at];
    note(self, sum);
  }
}

static Block make_sized(Worker* self, const Buffer* buffer, size_t size) {
  Block block = {sites[buffer->site](buffer->source, size), size, 0, buffer->stride};
  if (buffer->source == kZeroed || (buffer->zeros_from && size >= buffer->zeros_from)) {
    note(self, block.data[0] + block.data[below(self, size)] + block.data[size - 1]);
  }
  write_block(self, &block, buffer);
  return block;
}

static Block make(Worker* self) {
  const Buffer* buffer = &phase.buffers[self->allocations++ % phase.buffer_count];
  return make_sized(self, buffer, buffer->least + below(self, buffer->most - buffer->least + 1));
}

/* Reads a byte back from each page that was written, and frees the block. */
static void drop(Worker* self, const Block* block) {
  const size_t stride = block->stride > kPage ? block->stride : kPage;
  uint64_t sum = 0;
  for (size_t at = 0; at < block->used; at += stride) sum += block->data[at];
  note(self, sum);
  free(block->data);
}

static void make_all(Worker* self) {
  for (size_t i = 0; i < phase.width; ++i) self->blocks[i] = make(self);
}

static void drop_all(Worker* self, const Block* blocks) {
  for (size_t i = 0; i < phase.width; ++i) drop(self, &blocks[i]);
}

static void meet(void) {
  if (phase.threads > 1) pthread_barrier_wait(&barrier);
}

/* Threads meet now and then while they hold their blocks. Otherwise the peak would depend on how
   many of them the scheduler happened to interrupt. */
static void meet_at_times(size_t step) {
  if (step % (phase.steps / kMeetings + 1) == 0) meet();
}

static void temporaries(Worker* self, size_t step) {
  make_all(self);
  meet_at_times(step);
  drop_all(self, self->blocks);
}

static void replace_one(Worker* self, size_t step) {
  if (step == 0) make_all(self);
  Block* block =
      &self->blocks[phase.pattern == kQueue ? step % phase.width : below(self, phase.width)];
  drop(self, block);
  *block = make(self);
  meet_at_times(step);
  if (step + 1 == phase.steps) drop_all(self, self->blocks);
}

static void survivors(Worker* self, size_t step) {
  const size_t room = self->kept_count + phase.width / phase.detail + 1;
  self->kept = allocated(realloc(self->kept, room * sizeof(Block)));
  make_all(self);
  meet_at_times(step);
  for (size_t i = 0; i < phase.width; ++i) {
    if ((i + 1) % phase.detail == 0) {
      self->kept[self->kept_count++] = self->blocks[i];
    } else {
      drop(self, &self->blocks[i]);
    }
  }
}

static void growth(Worker* self, size_t step) {
  const Buffer* buffer = &phase.buffers[0];
  size_t size = 256;
  for (size_t i = 0; i < phase.width; ++i) self->blocks[i] = make_sized(self, buffer, size);
  while (size < buffer->most) {
    size += phase.detail ? phase.detail : size / 2;
    if (size > buffer->most) size = buffer->most;
    for (Block* block = self->blocks; block < self->blocks + phase.width; ++block) {
      block->data = allocated(realloc(block->data, size));
      block->size = size;
      write_block(self, block, buffer);
    }
  }
  meet_at_times(step);
  for (Block* block = self->blocks; block < self->blocks + phase.width; ++block) {
    block->data = allocated(realloc(block->data, buffer->least));
    if (block->used > buffer->least) block->used = buffer->least;
  }
  drop_all(self, self->blocks);
}

static void handoff(Worker* self) {
  make_all(self);
  meet();
  drop_all(self, workers[(size_t)(self - workers + 1) % phase.threads].blocks);
  meet();
}

static void forks(Worker* self) {
  make_all(self);
  if (!phase.detail) drop_all(self, self->blocks);
  const pid_t child = fork();
  if (child == 0) {
    const Block block = make(self);
    drop(self, &block);
    _exit((int)(self->checksum % 251));
  }
  int status = 0;
  require(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status), "a child");
  note(self, (uint64_t)WEXITSTATUS(status));
  if (phase.detail) drop_all(self, self->blocks);
}

typedef struct Record {
  struct Record* next;
  char* name;
  size_t fields[6];
} Record;

static void objects(Worker* self, size_t step) {
  Record* head = NULL;
  for (size_t i = 0; i < phase.width; ++i) {
    Record* record = allocated(malloc(sizeof *record));
    *record = (Record){
        head, allocated(strndup("the name of a record, cut to some length", 8 + i % 32)), {i}};
    head = record;
  }
  meet_at_times(step);
  while (head) {
    Record* next = head->next;
    note(self, head->fields[0] + strlen(head->name));
    free(head->name);
    free(head);
    head = next;
  }
}

static void run_phase(Worker* self) {
  self->allocations = 0;
  self->blocks = phase.buffer_count ? allocated(malloc(phase.width * sizeof(Block))) : NULL;
  for (size_t step = 0; step < phase.steps; ++step) {
    switch (phase.pattern) {
      case kTemporaries:
        temporaries(self, step);
        break;
      case kQueue:
      case kRandom:
        replace_one(self, step);
        break;
      case kSurvivors:
        survivors(self, step);
        break;
      case kGrowth:
        growth(self, step);
        break;
      case kHandoff:
        handoff(self);
        break;
      case kForks:
        forks(self);
        break;
      case kObjects:
        objects(self, step);
        break;
      default:
        usleep((useconds_t)phase.detail * 1000);
    }
  }
  free(self->blocks);
}

static void* serve(void* self) {
  for (;;) {
    pthread_barrier_wait(&barrier);
    if (dismissed) return NULL;
    run_phase(self);
    /* The main thread may read the next phase only once nobody looks at this one. */
    pthread_barrier_wait(&barrier);
  }
}

static void start_team(void) {
  dismissed = false;
  for (size_t i = 1; i < team; ++i) {
    require(pthread_create(&workers[i].thread, NULL, serve, &workers[i]) == 0, "pthread_create");
  }
}

static void dismiss_team(void) {
  dismissed = true;
  pthread_barrier_wait(&barrier);
  for (size_t i = 1; i < team; ++i) pthread_join(workers[i].thread, NULL);
}

static size_t next_number(char** text) {
  const size_t number = strtoull(*text, text, 10);
  if (**text == ',') ++*text;
  return number;
}

static void read_phase(char* text) {
  size_t* fields[] = {&phase.pattern, &phase.threads, &phase.steps, &phase.width, &phase.detail};
  for (size_t i = 0; i < sizeof fields / sizeof *fields; ++i) *fields[i] = next_number(&text);
  for (phase.buffer_count = 0; *text; ++phase.buffer_count) {
    require(phase.buffer_count < kMostBuffers, "reading a phase");
    size_t numbers[sizeof(Buffer) / sizeof(size_t)];
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i) numbers[i] = next_number(&text);
    memcpy(&phase.buffers[phase.buffer_count], numbers, sizeof numbers);
  }
}

int main(int argc, char** argv) {
  require(argc > 3, "reading a plan from the arguments");
  team = next_number(&argv[1]);
  const bool lasting_threads = next_number(&argv[2]);
  require(team >= 1 && team <= kMostThreads, "reading the team's size");
  pthread_barrier_init(&barrier, NULL, (unsigned)team);
  for (size_t i = 0; i < team; ++i) workers[i].random = i;

  if (lasting_threads) start_team();
  for (int i = 3; i < argc; ++i) {
    read_phase(argv[i]);
    if (phase.threads == 1) {
      run_phase(workers);
      continue;
    }
    if (!lasting_threads) start_team();
    pthread_barrier_wait(&barrier);
    run_phase(workers);
    pthread_barrier_wait(&barrier);
    if (!lasting_threads) dismiss_team();
  }

  puts("idle");
  require(fflush(stdout) == 0, "writing");
  while (getchar() != EOF) continue;

  if (lasting_threads) dismiss_team();
  for (size_t i = 0; i < team; ++i) {
    for (size_t j = 0; j < workers[i].kept_count; ++j) drop(workers, &workers[i].kept[j]);
    note(workers, workers[i].checksum);
  }
  printf("%016llx\n", (unsigned long long)workers[0].checksum);
  return 0;
}
