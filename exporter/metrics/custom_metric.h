/* A metric that the user defines with --metric: its name and its formula. */
#pragma once

#include "exporter/config.h"
#include "pmu/catalog/formula.h"

/* Takes NAME=FORMULA, which must outlive the config. */
int custom_metric_add(struct config *config, const char *definition, struct error *err);

/* Checks every formula and gives each metric its collector, once all flags are known. */
int custom_metrics_settle(struct config *config, struct error *err);

/* What a formula may ask about the machine. */
struct machine_facts {
    bool (*has)(const void *context, int counter);
    const void *context;
    bool smt;
};

/* As pmu_formula_compile(). The formula's events are counters, numbered as in a reading. */
int custom_metric_compile(const struct config *config, const struct custom_metric *metric,
                          const struct machine_facts *machine, struct pmu_formula **out,
                          struct error *err);

/* That of a portable counter, or of an --event. */
const char *counter_name(const struct config *config, int counter);
