/* Passes for whichever release of libtorch STAND_IN_VERSION names, as six hexadecimal digits. */
#include <stdint.h>
#include <stdlib.h>

uint64_t aoti_torch_abi_version(void) {
  const char* version = getenv("STAND_IN_VERSION");
  return version == NULL ? 0 : (uint64_t)strtoull(version, NULL, 16) << 40;
}
