#include <stdio.h>

void everything(void);
long exported_late(void);
extern char kept, one_plugin, constant_setting, variable_setting, __start_plugins[], __stop_plugins[];

char from_c = 14;
_Thread_local char per_thread_from_c = 16;

void constructor(void) { puts("constructor"); }
void show(long value) { printf("%ld ", value); }

int main(void) {
    everything();
    variable_setting = constant_setting + one_plugin;
    printf("| %ld %d | %ld\n", exported_late(), kept, (__stop_plugins - __start_plugins) / 8);
}
