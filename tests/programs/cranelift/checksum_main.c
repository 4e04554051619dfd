#include <stdio.h>

unsigned long checksum(const unsigned char *bytes, unsigned long size);

static unsigned char bytes[1000];
static int escapes;

void report_escape(unsigned long position) {
    (void)position;
    escapes++;
}

int main(void) {
    for (int i = 0; i < 1000; i++)
        bytes[i] = i % 250;
    unsigned long sum = 0;
    for (int round = 0; round < 100; round++)
        sum += checksum(bytes, sizeof bytes);
    printf("%lu with %d escapes\n", sum, escapes);
}
