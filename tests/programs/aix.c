// One of each thing that an XCOFF object can hold. `aix.toml` describes the same.
extern int outside;
__attribute__((weak)) int optional(int);

int total = 5;
__attribute__((visibility("hidden"))) const int limit = 7;
__attribute__((weak)) int zeroed;
static int scratch[4];
__attribute__((common)) int tentative;

static int helper(int);
__attribute__((weak)) int shared(void) { return helper(optional(outside)); }
static int helper(int index) { return scratch[index]++; }
__attribute__((visibility("protected"))) int entry(void) { return shared(); }
int (*const hook)(void) = shared;
