/* The names and their meanings are those of PAPI 7.3: src/papi_common_strings.h, and for the events
 * behind them src/papi_events.csv. docs/reference/probe.md says where PAPI's events differ from
 * ours. */
#include "pmu/catalog/papi.h"

/* A name may have several rows, of which a CPU gets the first that it has. */
struct preset {
    const char *name;
    struct papi_sum sum;
    bool loads_only;
};

#define SUM(...) .sum = {{__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__}))}

static const struct preset presets[] = {
    {"PAPI_TOT_CYC", SUM(COUNTER_CYCLES)},
    {"PAPI_REF_CYC", SUM(COUNTER_REFERENCE_CYCLES)},
    {"PAPI_TOT_INS", SUM(COUNTER_INSTRUCTIONS)},
    {"PAPI_BR_INS", SUM(COUNTER_BRANCHES)},
    {"PAPI_BR_MSP", SUM(COUNTER_BRANCH_MISSES)},
    {"PAPI_LD_INS", SUM(COUNTER_LOADS)},
    {"PAPI_SR_INS", SUM(COUNTER_STORES)},
    {"PAPI_LST_INS", SUM(COUNTER_LOADS, COUNTER_STORES)},
    {"PAPI_L1_DCH", SUM(COUNTER_L1D_HITS)},
    {"PAPI_L2_DCH", SUM(COUNTER_L2_HITS)},
    {"PAPI_L3_DCH", SUM(COUNTER_L3_HITS)},
    {"PAPI_L1_DCM", SUM(COUNTER_L1D_MISSES)},
    {"PAPI_L2_DCM", SUM(COUNTER_L2_MISSES)},
    {"PAPI_L3_DCM", SUM(COUNTER_L3_MISSES)},
    {"PAPI_L1_LDM", SUM(COUNTER_L1D_MISSES), .loads_only = true},
    {"PAPI_L2_LDM", SUM(COUNTER_L2_MISSES), .loads_only = true},
    {"PAPI_L3_LDM", SUM(COUNTER_L3_MISSES), .loads_only = true},
    {"PAPI_L1_DCA", SUM(COUNTER_LOADS, COUNTER_STORES)},
    {"PAPI_L2_DCA", SUM(COUNTER_L2_HITS, COUNTER_L2_MISSES)},
    {"PAPI_L3_DCA", SUM(COUNTER_L3_HITS, COUNTER_L3_MISSES)},
    {"PAPI_TLB_DM", SUM(COUNTER_TLB_DATA)},
    {"PAPI_TLB_DM", SUM(COUNTER_TLB_LOAD, COUNTER_TLB_STORE)},
    {"PAPI_TLB_IM", SUM(COUNTER_TLB_INSTRUCTION)},
    {"PAPI_TLB_TL", SUM(COUNTER_TLB_DATA, COUNTER_TLB_INSTRUCTION)},
    {"PAPI_TLB_TL", SUM(COUNTER_TLB_LOAD, COUNTER_TLB_STORE, COUNTER_TLB_INSTRUCTION)},
};

enum { NOTHING_NEAR = -1 };

/* All other presets, without their prefix and with a space on either side. */
static const struct {
    const char *names;
    int nearest;
} others[] = {
    {" L1_TCM L1_STM PRF_DM L2_DCR L2_DCW L2_TCA L2_TCR L2_TCW ", COUNTER_L1D_MISSES},
    {" L2_TCM L2_STM L3_DCR L3_DCW L3_TCA L3_TCR L3_TCW ", COUNTER_L2_MISSES},
    {" L3_TCM L3_STM ", COUNTER_L3_MISSES},
    {" L1_TCH ", COUNTER_L1D_HITS},
    {" L2_TCH ", COUNTER_L2_HITS},
    {" L3_TCH ", COUNTER_L3_HITS},
    {" L1_DCR L1_TCA L1_TCR ", COUNTER_LOADS},
    {" L1_DCW L1_TCW ", COUNTER_STORES},
    {" L1_ICM L2_ICM L3_ICM L1_ICH L2_ICH L3_ICH L1_ICA L2_ICA L3_ICA L1_ICR L2_ICR L3_ICR L1_ICW "
     "L2_ICW L3_ICW ",
     COUNTER_FRONTEND_BOUND},
    {" CA_SNP CA_SHR CA_CLN CA_INV CA_ITV ", COUNTER_SNOOP_HITM},
    {" CSR_FAL CSR_SUC CSR_TOT SYC_INS ", COUNTER_LOCKED_LOADS},
    {" BR_UCN BR_CN BR_TKN BR_NTK BR_PRC ", COUNTER_BRANCHES},
    {" BTAC_M ", COUNTER_BRANCH_MISSES},
    {" MEM_SCY MEM_RCY MEM_WCY ", COUNTER_MEMORY_BOUND},
    {" RES_STL FP_STAL STL_ICY STL_CCY ", COUNTER_BACKEND_BOUND},
    {" FUL_ICY FUL_CCY ", COUNTER_RETIRING},
    {" TOT_IIS INT_INS ", COUNTER_INSTRUCTIONS},
    {" FP_INS FMA_INS FML_INS FAD_INS FDV_INS FSQ_INS FNV_INS FP_OPS SP_OPS DP_OPS HP_OPS VEC_INS "
     "VEC_SP VEC_DP VEC_HP BRU_IDL FXU_IDL FPU_IDL LSU_IDL TLB_SD HW_INT ",
     NOTHING_NEAR},
};

/* -1 if the model has them all. */
static int lacking_part(const struct pmu_model *model, const struct papi_sum *sum)
{
    array_foreach (part, sum->parts, sum->n_parts)
        if (!model->counters[*part].formula)
            return *part;
    return -1;
}

static int refuse_other(const char *name, struct error *err)
{
    static const char prefix[] = "PAPI_";
    char word[32];
    if (strncasecmp(name, prefix, strlen(prefix)) != 0 || strchr(name, ' '))
        return -ESRCH;
    snprintf(word, sizeof(word), " %s ", name + strlen(prefix));
    array_foreach (other, others, COUNT_OF(others)) {
        if (!strcasestr(other->names, word))
            continue;
        error_set(err, EINVAL,
                  "none is near it either: give the vendor's name for the event; see `perf list`",
                  "no portable counter means the same as PAPI's preset %s", name);
        if (other->nearest != NOTHING_NEAR)
            error_remedy(err, "the nearest is %s; or give the vendor's name for the event",
                         pmu_counters[other->nearest].name);
        return -EINVAL;
    }
    return -ESRCH;
}

/* Only Intel's events of retired loads are known to leave out stores and prefetches. */
static int check_loads_only(const struct pmu_model *model, const struct preset *preset,
                            struct error *err)
{
    static const char of_loads[] = "MEM_LOAD_";
    int counter = preset->sum.parts[0];
    const struct pmu_formula *formula = model->counters[counter].formula;
    for (int i = 0; preset->loads_only && i < formula->n_events; i++) {
        if (starts_with(model->events[formula->events[i]].name, of_loads))
            continue;
        error_set(err, EOPNOTSUPP, NULL,
                  "%s counts only loads, which this CPU's portable counters don't tell apart",
                  preset->name);
        error_remedy(err, "the nearest is %s", pmu_counters[counter].name);
        return -EOPNOTSUPP;
    }
    return 0;
}

int papi_find(const struct pmu_model *model, const char *name, struct papi_sum *sum,
              struct error *err)
{
    int lacking = -1;
    array_foreach (preset, presets, COUNT_OF(presets)) {
        if (strcasecmp(preset->name, name) != 0)
            continue;
        *sum = preset->sum;
        lacking = lacking_part(model, sum);
        if (lacking >= 0)
            continue;
        int rc = check_loads_only(model, preset, err);
        return rc && !model->target.device ? pmu_no_core_pmu(err) : rc;
    }
    if (lacking < 0)
        return refuse_other(name, err);
    if (!model->target.device)
        return pmu_no_core_pmu(err);
    return error_set(err, EOPNOTSUPP, "if the CPU has such an event, give the vendor's name for it",
                     "the catalog %s has no %s", model->name, pmu_counters[lacking].name);
}

void papi_offer_names(struct nearest *nearest)
{
    array_foreach (preset, presets, COUNT_OF(presets))
        nearest_offer(nearest, preset->name);
}
