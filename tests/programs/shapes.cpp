// Inline variables and vtables, of which every unit gets a copy. UNIT names the unit's own function.
// The other macros each make a copy differ from the usual one.

#ifndef LENGTH
#define LENGTH 4
#endif

struct Shape {
    virtual ~Shape() {}
#ifdef SWAPPED
    virtual int corners() const = 0;
    virtual int area() const = 0;
#else
    virtual int area() const = 0;
    virtual int corners() const = 0;
#endif
};

struct Square : Shape {
    int area() const override { return 9; }
    int corners() const override { return 4; }
#ifdef ONE_MORE
    virtual int side() const { return 3; }
#endif
};

struct Tile : Square {
#ifdef OVERRIDES
    int area() const override { return 1; }
#endif
};

// Virtual bases bring construction vtables, and covariant results bring thunks.
struct Node {
    virtual ~Node() {}
    virtual Node *next() { return this; }
    int id = 0;
};
struct Input : virtual Node {
    Input *next() override { return this; }
};
struct Output : virtual Node {
    virtual void flush() {}
};
struct Pipe : Output, Input {
    Pipe *next() override { return this; }
};

// GCC and clang give this one's construction vtable different sizes.
struct Port : virtual Input {};

inline char *cache() {
    static char entries[LENGTH];
    return entries;
}
inline thread_local char per_thread[LENGTH];
inline thread_local Node *current = new Node;
template <class T> struct Pool {
    static inline T slots[LENGTH];
};

static const char own[] = "a unit's own data";

void UNIT(const void **out) {
    *out++ = new Square, *out++ = new Tile, *out++ = new Pipe, *out++ = new Input, *out++ = new Port;
    *out++ = cache(), *out++ = per_thread, *out++ = current, *out++ = Pool<int>::slots, *out++ = own;
}
