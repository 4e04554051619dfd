#include <stdio.h>

long first(long), second(long);

int main(void) {
    long one = first(1), two = second(10), three = first(0);
    printf("%ld %ld %ld\n", one, two, three);
}
