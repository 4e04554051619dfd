#include <stdio.h>

long greet(void);

char greeting[] = "hello";
_Thread_local long seed = 21;

int main(void) { printf("%ld\n", greet()); }
