#include <cstdio>

extern "C" {
long first(long), second(long);

long may_throw(long value) {
    if (value)
        throw value;
    return 0;
}

void cleaned_up(long value) { std::printf("cleaned up %ld\n", value); }
}

int main() {
    std::printf("%ld\n", first(0));
    for (long value = 1; value <= 2; value++) {
        try {
            (value == 1 ? first : second)(value);
        } catch (long thrown) {
            std::printf("caught %ld\n", thrown);
        }
    }
}
