#include <errno.h>

#include "pmu/catalog/model.h"
#include "tests/fake/machine.h"
#include "tests/fuzz/fuzz.h"

/* The fake machine is written to the working folder. */
static const struct pmu_model *haswell(void)
{
    static struct pmu_paths paths;
    static struct pmu_core_device devices[PMU_MAX_CORE_TYPES];
    static struct pmu_catalog *catalog;
    static struct pmu_model *model;
    struct error err;
    if (model)
        return model;
    paths = fake_machine_write(".", &(struct fake_machine){"GenuineIntel", 6, 0, 1, 1, 1, "slots"});
    pmu_core_devices(&paths, devices);
    if (pmu_catalog_load(NULL, 0, &catalog, &err) < 0 ||
        pmu_model_new(catalog, "haswell", &(struct pmu_target){&paths, devices}, true, &model,
                      &err) < 0)
        abort();
    return model;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pmu_code code;
    struct error err = {""};
    const char *text = fuzz_text(data, size);
    /* Finding the nearest name takes milliseconds, so only some unknown ones get that far. */
    if (pmu_encode(&haswell()->target, text, &code, &err) == -ESRCH && size % 32)
        return 0;
    if (pmu_model_encode_custom(haswell(), text, &code, &err) < 0 && !err.text[0])
        abort();
    return 0;
}
