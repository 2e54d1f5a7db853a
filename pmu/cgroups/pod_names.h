/* What Kubernetes calls a node's pods and containers. The kubelet keeps a link for each container,
 *
 *     POD_NAMESPACE_CONTAINER-ID.log -> /var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log
 *
 * so this reads only a folder's entries, and opens no log and no socket. Not thread-safe. */
#pragma once

#include <time.h>

#include "pmu/base/buffer.h"

/* Start from {folder}, which may be NULL. */
struct pmu_pod_names {
    const char *folder;
    struct buffer links;
    struct timespec changed; /* The folder, when it was last read; 0 if that is in doubt. */
    int64_t looked_ns, read_ns;
};

void pmu_pod_names_free(struct pmu_pod_names *names);

/* Looks at most twice a second whether the folder has changed, and returns whether it read it. A
 * name is kept for ten minutes after its link. */
bool pmu_pod_names_refresh(struct pmu_pod_names *names);

/* "NAMESPACE/POD/CONTAINER" for a cgroup of a container, "NAMESPACE/POD" for any other of its pod,
 * or NULL. Valid until the next refresh. */
const char *pmu_pod_names_find(const struct pmu_pod_names *names, const char *path);
