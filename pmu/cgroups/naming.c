#include "pmu/cgroups/naming.h"

#include <stdlib.h>

/* A restarted container takes the plain name over from the one that has ended. */
static int compare_names(const void *left, const void *right)
{
    const struct pmu_workload *a = *(void *const *)left, *b = *(void *const *)right;
    return strcmp(a->account.series->labels.name, b->account.series->labels.name)
               ?: a->gone - b->gone ?: strcmp(a->path, b->path);
}

void pmu_name_series(struct pmu_workloads *workloads, struct pmu_pod_names *pod_names)
{
    bool has_news = pmu_pod_names_refresh(pod_names);
    struct pmu_workload *members[workloads->n_followed];
    int count = 0;
    array_foreach (each, workloads->followed, workloads->n_followed) {
        struct pmu_cgroup_series *series = (*each)->account.series;
        if (!series)
            continue;
        if (!*series->labels.name || (has_news && !*series->labels.container)) {
            const char *in_cluster = pmu_pod_names_find(pod_names, (*each)->path);
            if (in_cluster || !*series->labels.name)
                pmu_workload_labels(series->id, in_cluster, &series->labels);
        }
        members[count++] = *each;
    }
    qsort(members, count, sizeof(void *), compare_names);
    for (int i = 0, first = 0; i < count; i++) {
        struct pmu_cgroup_series *series = members[i]->account.series;
        if (strcmp(series->labels.name, members[first]->account.series->labels.name) != 0)
            first = i;
        snprintf(series->name, sizeof(series->name), i == first ? "%s" : "%s #%d",
                 series->labels.name, i - first + 1);
    }
}
