// Needs no headers, so clang compiles it for any target.
extern "C" void sink(int);

int counter;
extern const char greeting[] = "hello";
thread_local int depth = 1;
__attribute__((weak)) int fallback(int x) { return x - 1; }

static inline int clamp(int x) { return x < 0 ? 0 : x > 99 ? 99 : x; }

template <int Step> __attribute__((noinline)) int walk(int n) {
  static int calls;
  int sum = calls++;
  for (int i = 0; i < n; i += Step)
    if (clamp(i) & 1)
      sink(sum += i);
  return sum;
}

struct Guard {
  Guard() { ++depth; }
  ~Guard() { sink(--depth); }
};

inline __attribute__((noinline)) int pick(int x, int (*other)(int)) {
  Guard guard;
  switch (x) {
  case 0: return walk<1>(counter);
  case 1: return walk<2>(counter) + 1;
  case 2: sink(2); return 7;
  case 3: sink(greeting[counter]); return 9;
  case 4: return other(x);
  default: return clamp(x);
  }
}

int entry(int x) { return pick(x, fallback) + "literal"[x]; }
int also_entry(int x) __attribute__((alias("_Z5entryi")));
