/* What the ranges depend on, and a bug report needs, of the machine as a whole. */
#pragma once

#include "pmu/base/file.h"

/* What the kernel doesn't say is "unknown". */
struct pmu_host {
    char kernel[96], microcode[32];
    char hypervisor[64]; /* "none" only where the CPU can tell, which is on x86. */
    char system[160];    /* The firmware's vendor and product. */
    char huge_pages[64], nmi_watchdog[16];
    bool may_be_guest;
    size_t free_bytes; /* That this process can have, within its cgroups' limits. */
};

void pmu_host_read(const struct pmu_paths *paths, struct pmu_host *out);
