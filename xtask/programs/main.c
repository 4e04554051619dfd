/* Hands the file named by the first argument to a program, and prints the program's checksum. */
#include <stdio.h>

long run(const char *text);
static char text[1 << 16];

int main(int count, char **arguments) {
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
    if (!file || fread(text, 1, sizeof text, file) == sizeof text) return 2;
    printf("%ld\n", run(text));
    return 0;
}
