#include <stdio.h>

unsigned long run(unsigned long);

int main(void) {
    unsigned long x = 1;
    for (int round = 0; round < 10; round++)
        x = run(x);
    printf("%lu\n", x);
}
