// The runtime of the programs from tests/cranelift/optimizer/generator. It runs each program of a
// unit, and prints a line for it.
//
//     program [sort] [STACK_SIZE...]
//
// `sort` says that the functions may not be in the order of their table. With a size for each
// program, each runs on a stack of that size, and goes deep enough to need it.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unwind.h>

typedef unsigned long word;

// The roles of a program's functions.
enum { FIRST_JUMPER = 6, WALKER = 8 };

word dispatch(word x, word depth, int role, int program), program_count(void), hook(word);

static word stack_limit;
_Alignas(16) struct globals {
    word plain[2], atomic[2], (*hook)(word), *stack_limit, counter;
} first, second;
__thread word per_thread[2];

// What the current program has done. `sum` depends on all its results.
static struct {
    word sum, caught, escaped, cleaned, moved, interposed, called_back, trapped;
} tally;

static void mix(word x) {
    tally.sum = (tally.sum ^ tally.sum >> 29 ^ x) * 0x9e3779b97f4a7c15 + 1;
}

// About one chance in `period` is taken to throw or to collect.
static word period, chances;

static int takes_chance(word x) {
    return ((x + ++chances) * 0x9e3779b97f4a7c15 >> 32) % period == 0;
}

// ---- Calls

word call_back(word x, word depth, word (*function)(word, word)) {
    tally.called_back++;
    return function(x, depth) + 1;
}

#ifdef INTERPOSE
word hook(word x) { return x * 5 + ++tally.interposed; }
word weak_hook(word x) { return x * 9 + ++tally.interposed; }
#endif

// ---- The collector

struct object {
    word value;
    struct object *next, *copy;
};

// A collection copies what is live from `oldest..unused` to the space after it. No place is used
// twice in a round, so a reference that was not updated leads to poison.
enum { HEAP_SIZE = 1 << 20 };
static struct object heap[HEAP_SIZE], *oldest, *unused, *first_copy;

// A function's `roots` is an index into the table, as words. There are pairs of a return address
// and an offset from the stack pointer, and then a zero.
extern struct table {
    word count;
    struct function {
        word start, roots;
    } functions[];
} function_table __attribute__((weak));

static struct object *new_object(word value, struct object *next) {
    if (unused == heap + HEAP_SIZE)
        abort();
    *unused = (struct object){value, next ? next : unused};
    return unused++;
}

static void move(struct object **reference) {
    struct object *object = *reference;
    if (object < oldest || object >= unused)
        abort();
    if (object >= first_copy)
        return;
    if (!object->copy) {
        object->copy = new_object(object->value, object->next);
        tally.moved++;
    }
    *reference = object->copy;
}

static _Unwind_Reason_Code move_roots(struct _Unwind_Context *frame, void *nothing) {
    word address = _Unwind_GetIP(frame), stack = _Unwind_GetCFA(frame);
#ifdef __s390x__
    stack -= 160;
#endif
    // The last function that starts before the address, if the table is in address order.
    struct function *function = function_table.functions;
    for (word count = function_table.count; count > 1; count -= count / 2)
        if (function[count / 2].start < address)
            function += count / 2;
    for (word *root = (word *)&function_table + function->roots; *root; root += 2)
        if (function->start + root[0] == address)
            move((struct object **)(stack + root[1]));
    return _URC_NO_REASON;
}

// `held` is a reference of the runtime's own, or null.
static void may_collect(word x, struct object **held) {
    if (oldest == unused || !takes_chance(x))
        return;
    first_copy = unused;
    if (*held)
        move(held);
    _Unwind_Backtrace(move_roots, 0);
    for (struct object *copy = first_copy; copy < unused; copy++)
        move(&copy->next);
    memset(oldest, 0xdb, (first_copy - oldest) * sizeof *oldest);
    oldest = first_copy;
}

// With no `next`, the object points to itself.
struct object *allocate(word value, struct object *next) {
    may_collect(value, &next);
    return new_object(value, next);
}

struct page {
    word words[64];
};

word digest(struct page page) {
    may_collect(page.words[0], &(struct object *){0});
    return page.words[0] * 3 + page.words[63];
}

static int by_start(const void *a, const void *b) {
    word left = ((struct function *)a)->start, right = ((struct function *)b)->start;
    return (left > right) - (left < right);
}

// ---- Exceptions

// A clean-up may throw too, so several can be on their way.
enum { EXCEPTIONS = 64 };
static struct _Unwind_Exception exceptions[EXCEPTIONS];
static word thrown;
static sigjmp_buf end_of_round;
static void run_round(int, word);

// An exception table is a list of these, and then a zero.
struct site {
    word return_address, handler, catches;
};

_Unwind_Reason_Code personality(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                struct _Unwind_Exception *exception,
                                struct _Unwind_Context *frame) {
    word start = _Unwind_GetRegionStart(frame);
    struct site *site = _Unwind_GetLanguageSpecificData(frame);
    while (site->return_address && start + site->return_address != _Unwind_GetIP(frame))
        site++;
    if (!site->return_address)
        return _URC_CONTINUE_UNWIND;
    if (actions & _UA_SEARCH_PHASE)
        return site->catches ? _URC_HANDLER_FOUND : _URC_CONTINUE_UNWIND;
    // As in C++, only the catch that the search has found is entered.
    if (site->catches && !(actions & _UA_HANDLER_FRAME))
        return _URC_CONTINUE_UNWIND;
    tally.caught += site->catches;
    _Unwind_SetGR(frame, __builtin_eh_return_data_regno(0), (word)exception);
    _Unwind_SetIP(frame, start + site->handler);
    return _URC_INSTALL_CONTEXT;
}

static _Unwind_Reason_Code stop_at_round(int version, _Unwind_Action actions,
                                         _Unwind_Exception_Class kind, struct _Unwind_Exception *it,
                                         struct _Unwind_Context *frame, void *nothing) {
    if (_Unwind_GetRegionStart(frame) == (_Unwind_Ptr)run_round) {
        tally.escaped++;
        siglongjmp(end_of_round, 1);
    }
    return _URC_NO_REASON;
}

word may_throw(word x) {
    may_collect(x, &(struct object *){0});
    if (takes_chance(x)) {
        struct _Unwind_Exception *exception = &exceptions[thrown++ % EXCEPTIONS];
        _Unwind_RaiseException(exception);
        // Nothing catches it. The clean-ups still run, and the round ends.
        _Unwind_ForcedUnwind(exception, stop_at_round, 0);
        abort();
    }
    return x + 1;
}

void clean_up(word x) {
    tally.cleaned++;
    mix(x);
    may_collect(x, &(struct object *){0});
}

// ---- Running

// No frame fits above this limit.
#define NO_ROOM (1ul << 62)
enum { GUARD_SIZE = 1 << 20, MOST_STACK = 16 << 20 };

static int program;
static char *stack;
static sigjmp_buf end_of_program;

static void on_signal(int number) {
    if (stack_limit == NO_ROOM && (number == SIGILL || number == SIGFPE)) {
        tally.trapped++;
        siglongjmp(end_of_round, 1);
    }
    siglongjmp(end_of_program, number);
}

__attribute__((noinline)) static void run_round(int role, word depth) {
    oldest = unused = heap;
    if (!sigsetjmp(end_of_round, 0))
        mix(dispatch(tally.sum, depth, role, program));
    mix(role);
}

static void run_program(void) {
    first = second = (struct globals){{1, 2}, {3, 4}, hook, &stack_limit, 5};
    per_thread[0] = per_thread[1] = second.counter = 6;
    memset(&tally, 0, sizeof tally);
    chances = 0;
    for (int role = 0; role <= WALKER; role++) {
        stack_limit = (word)stack;
        period = 6;
        for (int round = 0; round < (role < FIRST_JUMPER ? 12 : 3); round++)
            run_round(role, role < FIRST_JUMPER ? 2 : 6);
        if (stack) {
            stack_limit = NO_ROOM;
            run_round(role, 2);
        }
    }
    if (stack) {
        // The first would overflow the stack if its calls were not tail calls.
        stack_limit = (word)stack;
        period = 4000;
        run_round(FIRST_JUMPER, 6000);
        run_round(WALKER, 500);
        run_round(WALKER, 500);
    }
    for (int at = 0; at < 2; at++) {
        struct globals *it = at ? &first : &second;
        mix(it->plain[0]), mix(it->plain[1]), mix(it->atomic[0]), mix(it->atomic[1]);
        mix(it->counter), mix(per_thread[at]);
    }
}

// Returns how many bytes the program has used.
static word run_on_own_stack(word size) {
    static ucontext_t own, outer;
    if (size > MOST_STACK)
        abort();
    memset(stack, 0xa5, size);
    getcontext(&own);
    own.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    own.uc_link = &outer;
    makecontext(&own, run_program, 0);
    // Ends a program that loops.
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = 5}, 0);
    swapcontext(&outer, &own);
    word *lowest = (word *)stack;
    while (*lowest == 0xa5a5a5a5a5a5a5a5)
        lowest++;
    return stack + size - (char *)lowest;
}

static void make_stack(void) {
    static char spare[1 << 16];
    stack = (char *)mmap(0, GUARD_SIZE + MOST_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack += GUARD_SIZE;
    if (mprotect(stack, MOST_STACK, PROT_READ | PROT_WRITE))
        abort();
    sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, 0);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_NODEFER};
    int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGVTALRM};
    for (int at = 0; at < sizeof fatal / sizeof *fatal; at++)
        sigaction(fatal[at], &action, 0);
}

int main(int count, char **arguments) {
    static char **sizes;
    sizes = arguments + 1;
    if (*sizes && !strcmp(*sizes, "sort")) {
        qsort(function_table.functions, function_table.count, sizeof(struct function), by_start);
        sizes++;
    }
    if (*sizes)
        make_stack();
    setlinebuf(stdout);
    for (program = 0; program < program_count(); program++) {
        int fatal_signal = sigsetjmp(end_of_program, 1);
        if (fatal_signal) {
            printf("killed: %s\n", strsignal(fatal_signal));
            continue;
        }
        word used = stack ? run_on_own_stack(atol(sizes[program])) : (run_program(), 0);
        printf("sum=%lu caught=%lu escaped=%lu cleaned=%lu moved=%lu interposed=%lu "
               "called_back=%lu trapped=%lu stack=%lu\n",
               tally.sum, tally.caught, tally.escaped, tally.cleaned, tally.moved, tally.interposed,
               tally.called_back, tally.trapped, used);
    }
}
