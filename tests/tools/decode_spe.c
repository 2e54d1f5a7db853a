/* Prints the records of SPE on standard input, one a line. */
#include <inttypes.h>

#include "pmu/base/file.h"
#include "pmu/sample/spe.h"

int main(void)
{
    AUTO(buffer_free) struct buffer input = {0};
    if (file_read_rest(0, 64 << 20, &input) < 0)
        return 1;
    struct pmu_spe_record record;
    const uint8_t *bytes = (const uint8_t *)input.data;
    for (size_t at = 0, length; (length = pmu_spe_decode(bytes + at, input.size - at, &record));
         at += length)
        printf("%#" PRIx64 " %d %u %d %u %u %#" PRIx64 " %#" PRIx64 " %" PRIu64 " %" PRIu64 "\n",
               record.pc, record.in_kernel, record.thread, record.is_load, record.total,
               record.issue, record.address, record.physical, record.source, record.ticks);
    return 0;
}
