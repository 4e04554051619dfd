// Calls each worker once, in every kind of thread and process. The argument is how long each works.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static long turns;

#define WORKER(name)                                                                               \
  __attribute__((noinline)) void *name(void *unused) {                                             \
    for (volatile long turn = 0; turn < turns; turn++) {                                           \
    }                                                                                              \
    return #name;                                                                                  \
  }

WORKER(at_start)
WORKER(in_thread)
WORKER(in_fork)
WORKER(before_exec)
WORKER(after_exec)
WORKER(in_system)
WORKER(at_end)

int main(int count, char **arguments) {
  turns = atol(arguments[1]);
  char role = count > 2 ? arguments[2][0] : 0;
  if (role == 's') {
    in_system(0);
  } else if (role == 'e') {
    after_exec(0);
    char command[4200];
    snprintf(command, sizeof command, "'%s' %ld s", arguments[0], turns);
    system(command);
    at_end(0);
  } else {
    at_start(0);
    pthread_t thread;
    pthread_create(&thread, 0, in_thread, 0);
    pthread_join(thread, 0);
    if (!fork()) {
      in_fork(0);
      _exit(0);
    }
    wait(0);
    before_exec(0);
    execl(arguments[0], arguments[0], arguments[1], "e", NULL);
  }
}
