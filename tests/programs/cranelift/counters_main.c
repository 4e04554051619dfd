#include <stdio.h>

long sum(long);
extern long __start___llvm_prf_cnts[], __stop___llvm_prf_cnts[];

void outside(void) {}

int main(void) {
    sum(16);
    for (long *counter = __start___llvm_prf_cnts; counter < __stop___llvm_prf_cnts; counter++)
        printf("%ld ", *counter);
}
