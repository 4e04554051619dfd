// Leaves its functions in every way but by returning: tail calls, longjmp, a signal, and the PLT.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

static jmp_buf escape;
volatile long sink;
char source[64], copy[64];

APART void leaf(long n) { sink += n; }
APART void tail(long n) { leaf(n + 1); }
APART void tail_if(long n) { if (n & 1) leaf(n); }
APART int tail_to_library(void) { return rand(); }
APART void jump_out(long n) { if (n % 3 == 0) longjmp(escape, 1); sink++; }
APART void descend(long n) { jump_out(n); sink++; }
APART long recurse(long n) { return n < 2 ? n : recurse(n - 1) ^ recurse(n - 2); }
APART void on_signal(int number) { sink += number; }

// The entry probe is on the `rep` instruction itself.
APART void repeat(char *to, char *from, long unused, long size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// Here a later probe is.
APART void repeat_if(char *to, char *from, long wanted, long size) {
  if (wanted) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    sink++;
  }
}

// Each call but the first is all that runs between two returns.
APART void calls_in_a_row(void) { rand(); rand(); rand(); sink++; }

void (*volatile hooks[])(long) = {leaf, tail, tail_if};

int main(void) {
  signal(SIGUSR1, on_signal);
  for (volatile long turn = 0; turn < 30; turn++) {
    hooks[turn % 3](turn);
    tail(turn);
    tail_if(turn);
    tail_to_library();
    calls_in_a_row();
    repeat(copy, source, 0, turn);
    repeat_if(copy, source, turn % 2, turn);
    if (!setjmp(escape))
      descend(turn);
    if (turn % 10 == 0)
      raise(SIGUSR1);
  }
  sink += recurse(10);
  puts("done");
}
