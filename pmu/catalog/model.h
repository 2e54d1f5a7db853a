/* A catalog's model applied to one type of core: its events encoded, its formulas compiled. */
#pragma once

#include "pmu/base/arena.h"
#include "pmu/catalog/catalog.h"
#include "pmu/catalog/counters.h"
#include "pmu/catalog/formula.h"
#include "pmu/events/encode.h"
#include "pmu/sample/sources.h"

struct pmu_names {
    const char **items;
    int count;
};

/* Entries of a catalog in their order. `file` is NULL unless they come from a user's file. */
struct pmu_entries {
    struct pmu_entry {
        const char *key, *text, *file;
    } * items;
    int count;
};

struct pmu_event {
    const char *key;  /* In formulas. */
    const char *name; /* The vendor's. */
    const char *spec;
    struct pmu_names aliases;
    const char *needs; /* It exists only if the core's PMU lists this name in sysfs. */
    const char *file;  /* The user's catalog that expects this machine to have it, or NULL. */
    struct pmu_code code;
    int status;       /* 0, or the error of pmu_encode(). */
    int leader;       /* The event whose group it must be in, or -1. */
    bool leads;       /* Others must be in its group. */
    bool fixed;       /* It has a counter of its own. */
    bool core_wide;   /* It counts for all SMT siblings. */
    bool smt_limited; /* Its group may use only `smt_limit` general counters. */
    bool sample_only;

    /* It encodes, and this machine doesn't count it after all. */
    int refusal; /* The -errno of opening it, or 0. */
    const struct pmu_witness *silenced_by;
};

static inline bool pmu_event_is_withdrawn(const struct pmu_event *event)
{
    return event->refusal || event->silenced_by;
}

struct pmu_event_list {
    int *items, count;
};

static inline bool pmu_event_listed(struct pmu_event_list list, int event)
{
    array_foreach (each, list.items, list.count)
        if (*each == event)
            return true;
    return false;
}

/* Events that can't all stay at 0 while another counts. pmu/count/silence.h has the theory. */
struct pmu_witness {
    const char *means, *remedy; /* May be NULL. */
    int event;
    double least;
    bool guests_only; /* The zero is merely unlikely, so only a hypervisor's filter is suspected. */
    struct pmu_event_list subjects;
    struct pmu_event_list rarer; /* Their zeros may be true, but aren't believed without those. */
};

struct pmu_model_counter {
    struct pmu_formula *formula;        /* NULL if the CPU can't count it. */
    struct pmu_formula *cgroup_formula; /* Over one CPU's events; NULL if cgroups don't have it. */
    const char *text;
    bool optional; /* What a user's catalog has removed is `none` in its formula. */
};

/* A formula's operands are the group's events, and then the time that they stand for. */
enum { PMU_UNCORE_GROUP_MAX = 8, PMU_UNCORE_SECONDS = PMU_UNCORE_GROUP_MAX };

/* Events that a PMU counts together. What its formulas give on each PMU is added up. */
struct pmu_uncore_group {
    struct pmu_names keys, terms;
    struct pmu_formula *formulas[SOCKET_COUNTERS]; /* NULL for none. */
    uint32_t counters;                             /* A bit for each formula. */
    double scale;                                  /* Of all of them; 0 if sysfs has it. */
    int boxes;                                     /* That many of the PMUs suffice; 0 for all. */
};

/* One kind of PMU that may count a socket's collector. */
struct pmu_uncore_choice {
    enum pmu_collector collector;
    const char *pmu, *file; /* A pattern for its name; the user's catalog, or NULL. */
    const char *cpu_name;   /* What the CPU's name must contain, or NULL. */
    struct pmu_uncore_group *groups;
    int n_groups;
};

/* Events that count only on the first few general counters. */
struct pmu_counter_limit {
    const char *codes; /* Ranges of event numbers, or of those with their unit mask. */
    int counters;
    bool in_driver, user_mode_only;
};

/* A part that can't exceed its whole. The formulas are NULL if this machine lacks an event. */
struct pmu_bound {
    const char *key, *file, *means, *part_text, *whole_text;
    struct pmu_formula *excess, *whole;
    double slack;  /* The share of the whole by which the part may exceed it anyway. */
    int withdraws; /* The event to do without once it is broken, or -1. */
};

enum { PMU_MAX_PACERS = 4 };

struct pmu_model {
    struct arena arena; /* For what was copied from the catalog, and whatever else lasts as long. */
    const char *name, *core_type;
    struct pmu_target target;
    bool smt;

    struct pmu_event *events;
    int n_events;
    int idle_event; /* Counts nothing. The catalog's come before it, custom ones after. */
    struct pmu_model_counter *counters;
    int n_counters; /* CPU_COUNTERS, then the custom events. */
    struct pmu_model_sampler samplers[PMU_SAMPLERS];

    int pacers[PMU_MAX_PACERS], n_pacers; /* Events that measure busy time, the best first. */
    int smt_limit;                        /* 0 for none. */
    enum pmu_platform platform;
    bool for_tasks;    /* Its formulas are compiled as they are for a cgroup. */
    uint32_t per_core; /* Collectors whose formulas take a whole core's sums. */

    struct pmu_counter_limit *limits;
    struct pmu_bound *bounds;
    struct pmu_witness *witnesses;
    int n_limits, n_bounds, n_witnesses;

    struct pmu_entries terms, notes;
    struct pmu_entries files;   /* The path of each user's file behind it, and the name in that. */
    struct pmu_names *together; /* Events and counters that should share a group. */
    struct pmu_uncore_choice *uncore;
    int n_together, n_uncore;
};

/* What `target` points to must outlive the model. Without a target, no event is encoded and each is
 * taken to exist: that checks a file, or describes a CPU that isn't here. */
int pmu_model_new(const struct pmu_catalog *catalog, const char *name,
                  const struct pmu_target *target, bool smt, struct pmu_model **out,
                  struct error *err);

/* The model that the catalog has for a type of core here. Its arguments must outlive it, except the
 * catalog. */
int pmu_model_for(const struct pmu_catalog *catalog, const struct pmu_paths *paths,
                  const struct pmu_core_type *core, struct pmu_model **out, struct error *err);

void pmu_model_free(struct pmu_model *model); /* Accepts NULL. */

int pmu_model_find_event(const struct pmu_model *model, const char *key); /* -1 if none. */

/* The most general counters that the event's group may use; 0 if the driver can be left to it. */
int pmu_model_counter_limit(const struct pmu_model *model, const struct pmu_event *event);

const char *pmu_entry_text(const struct pmu_entries *entries, const char *key); /* NULL if none. */

/* A collector's first choice of uncore PMU, or the one after `previous`. NULL past the last. */
const struct pmu_uncore_choice *pmu_model_uncore(const struct pmu_model *model,
                                                 enum pmu_collector collector,
                                                 const struct pmu_uncore_choice *previous);

/* Whether a formula compiles with the model's events and terms. */
int pmu_model_check_formula(const struct pmu_model *model, const char *text, struct error *err);

/* Adds a counter that is the sum of those counters, each of which must have a formula. */
int pmu_model_add_sum(struct pmu_model *model, const int *parts, int count, struct error *err);

/* Compiles the formulas again once events have been withdrawn, so that has() knows of it. */
int pmu_model_compile(struct pmu_model *model, struct error *err);

/* Encodes an event again, for the sake of the error. */
int pmu_model_encode(const struct pmu_model *model, int event, struct pmu_code *code,
                     struct error *err);

/* Like pmu_encode(), but also takes the catalog's vendor names and VTune's suffix _PS. */
int pmu_model_encode_custom(const struct pmu_model *model, const char *spec, struct pmu_code *code,
                            struct error *err);

/* Finds the name= term of a spec as perf takes it. Returns its length, or 0 if there is none. */
size_t pmu_custom_name(const char *spec, const char **name);

/* Adds an event as people write it, and a counter of it; `spec` must outlive the model. If this
 * type of core doesn't have the event, both are still added, and the error of pmu_encode() is
 * returned: for an unknown name with the nearest known one as its remedy. */
int pmu_model_add_custom(struct pmu_model *model, const char *spec, struct error *err);

/* Drops its other built-in counters, and its bounds. */
void pmu_model_keep_only(struct pmu_model *model, const bool wanted[CPU_COUNTERS]);

/* Makes its events leave kernel mode out, as far as they happen in user mode at all. */
void pmu_model_narrow_to_user_mode(struct pmu_model *model);

/* False if SMT makes a counter that of a whole core, and the catalog has no form of it for cgroups.
 */
bool pmu_task_can_count(const struct pmu_model *model, int counter);
