// Does what throwing_main.cpp does, with only libgcc.
#include <setjmp.h>
#include <stdio.h>
#include <unwind.h>

long first(long), second(long);

// C's personality runs clean-ups from the same tables as C++'s.
int __gcc_personality_v0(int, int, unsigned long, void *, void *);
int __gxx_personality_v0(int version, int actions, unsigned long kind, void *exception, void *frame) {
    return __gcc_personality_v0(version, actions, kind, exception, frame);
}

static jmp_buf catcher;
static struct _Unwind_Exception exception;
int main(void);

static _Unwind_Reason_Code stop_at_main(int version, _Unwind_Action actions,
                                        _Unwind_Exception_Class kind, struct _Unwind_Exception *thrown,
                                        struct _Unwind_Context *frame, void *value) {
    if (_Unwind_GetRegionStart(frame) == (_Unwind_Ptr)main)
        longjmp(catcher, (long)value);
    return _URC_NO_REASON;
}

long may_throw(long value) {
    if (value)
        _Unwind_ForcedUnwind(&exception, stop_at_main, (void *)value);
    return 0;
}

void cleaned_up(long value) { printf("cleaned up %ld\n", value); }

int main(void) {
    printf("%ld\n", first(0));
    switch (setjmp(catcher)) {
    case 0:
        return first(1) + 1;
    case 1:
        puts("caught 1");
        return second(2) + 1;
    default:
        puts("caught 2");
    }
}
