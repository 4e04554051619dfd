// Runs a program from tests/cranelift/optimizer/generator.rs, and prints a line for each function.
// The argument is how many tail calls in a row to make.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

typedef unsigned long word;

word first[2], second[2];
__thread word per_thread[2];

// Calls the function at this position. There are `function_count()` of them.
word dispatch(int position, word x, word tail_calls);
word function_count(void);

static jmp_buf uncaught;
static struct _Unwind_Exception exception;
static word thrown, escaped;
int main(int, char **);

static _Unwind_Reason_Code stop_at_main(int version, _Unwind_Action actions,
                                        _Unwind_Exception_Class kind, struct _Unwind_Exception *it,
                                        struct _Unwind_Context *frame, void *unused) {
    if (_Unwind_GetRegionStart(frame) == (_Unwind_Ptr)main)
        longjmp(uncaught, 1);
    return _URC_NO_REASON;
}

// A handler is a clean-up that does not resume the unwinding.
word may_throw(word x) {
    if (x % 7 == 0) {
        thrown++;
        _Unwind_ForcedUnwind(&exception, stop_at_main, 0);
    }
    return x + 1;
}

int main(int count, char **arguments) {
    static word sum;
    static int position, round;
    for (position = 0; position < function_count(); position++) {
        sum = first[0] = first[1] = second[0] = second[1] = per_thread[0] = per_thread[1] = 1;
        for (round = 0; round < 40; round++) {
            word tail_calls = round == 0 && count > 1 ? atol(arguments[1]) : 9;
            if (setjmp(uncaught))
                escaped++;
            else
                sum += dispatch(position, (sum + round) * 0x9e3779b97f4a7c15, tail_calls);
        }
        printf("f%d %lx %lx %lx %lx\n", position, sum, first[0] ^ first[1], second[0] ^ second[1],
               per_thread[0] ^ per_thread[1]);
    }
    printf("caught %lu\n", thrown - escaped);
}
