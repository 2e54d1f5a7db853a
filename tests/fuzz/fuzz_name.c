#include "pmu/symbols/rust_names.h"
#include "pmu/symbols/short_name.h"
#include "tests/fuzz/fuzz.h"

/* A symbol, decoded as Rust and shortened. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *symbol = fuzz_text(data, size);
    AUTO(buffer_free) struct buffer name = {0};
    if (!rust_demangle(symbol, &name) && name.size)
        abort();
    char shortened[32];
    pmu_shorten_name(shortened, sizeof(shortened), symbol);
    if (strlen(symbol) >= sizeof(shortened) && !strstr(shortened, " #"))
        abort();
    return 0;
}
