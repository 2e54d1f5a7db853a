#include <math.h>

#include "pmu/catalog/formula.h"
#include "tests/fuzz/fuzz.h"

/* Any name is an event, but for "self", which is the whole input again. */
static struct pmu_operand look_up(const void *text, const char *name)
{
    if (!strcmp(name, "self"))
        return (struct pmu_operand){OPERAND_TERM, .text = text};
    return (struct pmu_operand){OPERAND_EVENT, *name & 1, *name % 64};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const double values[64] = {1e300, NAN, [33] = 1, -3, 1e19};
    const char *text = fuzz_text(data, size);
    struct pmu_formula *formula = NULL;
    struct error err;
    pmu_formula_compile(text, look_up, text, &formula, &err);
    if (formula && isinf(pmu_formula_evaluate(formula, values, 2)))
        abort();
    free(formula);
    return 0;
}
