// Works in three functions, each on a page of its own. Before that, it changes the memory of the
// middle one in the way that its argument names.
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define WORKER(name)                                                                               \
  __attribute__((noinline, aligned(PAGE))) int name(void) {                                        \
    for (volatile long turn = 0; turn < 20000000; turn++) {                                        \
    }                                                                                              \
    return __LINE__;                                                                               \
  }

WORKER(low)
WORKER(middle)
WORKER(high)

int main(int count, char **arguments) {
  static char copy[PAGE];
  void *page = middle;
  low();
  if (!strcmp(arguments[1], "protect")) {
    if (mprotect(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC)) return 1;
  } else {
    int file = strcmp(arguments[1], "memfd") ? -1 : memfd_create("text", 0);
    int flags = MAP_FIXED | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    memcpy(copy, page, PAGE);
    if (file >= 0 && ftruncate(file, PAGE)) return 1;
    if (mmap(page, PAGE, PROT_READ | PROT_WRITE, flags, file, 0) != page) return 1;
    memcpy(page, copy, PAGE);
    if (mprotect(page, PAGE, PROT_READ | PROT_EXEC)) return 1;
  }
  return !(middle() + high());
}
