/* Arithmetic over events. One compiled form both lists the events that a formula needs and
 * evaluates it, so the two can't drift. docs/reference/catalogs.md has the grammar. */
#pragma once

#include "pmu/base/error.h"

enum { PMU_FORMULA_MAX_EVENTS = 32, PMU_FORMULA_MAX_STEPS = 1024, PMU_FORMULA_MAX_DEPTH = 64 };

/* What a name in a formula stands for. */
struct pmu_operand {
    enum { OPERAND_UNKNOWN, OPERAND_NONE, OPERAND_CONSTANT, OPERAND_EVENT, OPERAND_TERM } kind;
    double value;     /* A constant's; for an event, 1 if the machine has it. */
    int event;        /* An index into the values that evaluation is given. */
    const char *text; /* A term's formula. */
};

typedef struct pmu_operand pmu_lookup(const void *context, const char *name);

struct pmu_step {
    int operation;
    int event, place; /* Its index in the values, and in the formula's events. */
    double value;
};

struct pmu_formula {
    int events[PMU_FORMULA_MAX_EVENTS], n_events;
    int n_steps;
    struct pmu_step steps[];
};

/* Returns 0 and gives the caller *out to free(); it is NULL if the formula comes down to `none`.
 * Both branches of a constant `if` are checked, but only the chosen one's events are needed. */
int pmu_formula_compile(const char *text, pmu_lookup *lookup, const void *context,
                        struct pmu_formula **out, struct error *err);

/* Whether none of its events is NAN. */
bool pmu_formula_has_operands(const struct pmu_formula *formula, const double *values);

/* NAN if one of its events is NAN, or after a division by zero that matters. `threads` is the
 * number of CPUs that the values were summed over. */
double pmu_formula_evaluate(const struct pmu_formula *formula, const double *values, int threads);

/* The same, and unless that is NAN, how much it moves with each of the formula's events. */
double pmu_formula_differentiate(const struct pmu_formula *formula, const double *values,
                                 int threads, double *slopes);
