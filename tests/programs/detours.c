// Calls `before` 100 times, takes the detour that its argument names, and calls `after` 30 times.
// `aside` is called 7 times on the detour, in another process or on another stack.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define STACK (1 << 16)

static volatile int total;
static sigjmp_buf landing;
static ucontext_t home, away;

APART void before(void) { total += 1; }
APART void aside(void) { total += 2; }
APART void after(void) { total += 3; }

APART int errand(void *unused) {
  for (volatile int turn = 0; turn < 7; turn++) aside();
  return 0;
}

APART void leave(int signal) {
  errand(0);
  siglongjmp(landing, 1);
}

APART void coroutine(void) {
  for (;;) {
    aside();
    swapcontext(&away, &home);
  }
}

// Each is entered once, by the parent.
APART long fork_inline(void) {
  long result;
  __asm__ volatile("syscall" : "=a"(result) : "a"(SYS_fork) : "rcx", "r11", "memory");
  return result;
}

APART void *fork_in_thread(void *unused) {
  if (!fork()) _exit(errand(0));
  return 0;
}

APART void detour(const char *way, char *self, char *stack) {
  char *again[] = {self, "errand", 0}, command[4200];
  snprintf(command, sizeof command, "'%s' errand", self);
#define IS(name) (!strcmp(way, name))
  if IS("_Fork") {
    if (!_Fork()) _exit(errand(0));
  } else if IS("syscall") {
    if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) _exit(errand(0));
  } else if IS("inline") {
    if (!fork_inline()) _exit(errand(0));
  } else if IS("clone") {
    clone(errand, stack + STACK, SIGCHLD, 0);
  } else if IS("thread") {
    pthread_t thread;
    pthread_create(&thread, 0, fork_in_thread, 0);
    pthread_join(thread, 0);
  } else if IS("vfork") {
    if (!vfork()) _exit(execv(self, again));
  } else if IS("spawn") {
    posix_spawn(&(pid_t){0}, self, 0, 0, again, environ);
  } else if IS("popen") {
    pclose(popen(command, "r"));
  } else if (IS("daemon") || IS("server")) {
    if (!fork()) {
      if (setsid() < 0 || fork()) _exit(0);
      close(1), close(2), sleep(1), errand(0);
      // A server stays until its folder is gone.
      while (IS("server") && !access(self, F_OK)) sleep(1);
      _exit(0);
    }
  } else if IS("killed") {
    int ready[2];
    pipe(ready);
    pid_t child = fork();
    if (!child) errand(0), write(ready[1], "", 1), pause();
    read(ready[0], command, 1);
    kill(child, SIGKILL);
  } else if IS("raw-exec") {
    if (!fork()) errand(0), syscall(SYS_execve, self, again, environ);
  } else if IS("siglongjmp") {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK}, 0);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, 0);
    if (!sigsetjmp(landing, 1)) raise(SIGUSR2);
  } else if IS("swapcontext") {
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    makecontext(&away, coroutine, 0);
    for (volatile int turn = 0; turn < 7; turn++) swapcontext(&home, &away);
  }
  while (wait(0) > 0) {
  }
}

int main(int count, char **arguments) {
  _Alignas(16) char stack[STACK];
  if (!strcmp(arguments[1], "errand")) return errand(0);
  for (volatile int turn = 0; turn < 100; turn++) before();
  detour(arguments[1], arguments[0], stack);
  for (volatile int turn = 0; turn < 30; turn++) after();
}
