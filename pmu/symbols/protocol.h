/* What passes between the symbolizer and its helper process, on a SOCK_SEQPACKET socket.
 *
 * A request is a struct, with at most one descriptor. A reply is a row of NUL-terminated fields, so
 * that whatever a subverted helper sends is harmless to read. The first is empty, or says what
 * failed. The helper begins with such a reply, unasked. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "pmu/machine/registers.h"

enum helper_operation {
    /* Makes the file passed, known as `key`, the current one. The reply has the build id and the
     * debug link to search for, both empty if no debug file is wanted. */
    HELPER_SELECT_FILE,
    HELPER_SELECT_VDSO,
    HELPER_SELECT_KERNEL,   /* With /proc/kallsyms. */
    HELPER_SELECT_PERF_MAP, /* Offsets in it are addresses, as in the kernel. */
    HELPER_OFFER_DEBUG_FILE,
    /* Reads the debug information. The reply has the build id and path of the part that it shares
     * with other files, if that is wanted. */
    HELPER_READ_SOURCE,
    HELPER_READ_SOURCE_IF_SHARED, /* The same, but only if there is such a part. */
    HELPER_OFFER_SHARED_FILE,
    /* The reply has the name of the .dwo file that the lines of the first offset need, or nothing,
     * and the folder in which it was made. HELPER_FIND_LINES closes that file again, and stops
     * before an offset that needs another. */
    HELPER_DESCRIBE_SPLIT_FILE,
    HELPER_OFFER_SPLIT_FILE,
    /* The reply has the build id, and then for as many offsets as fit: the address and a number of
     * levels, then for each level, outermost first, the function, the file, the line and the
     * function's first line. Numbers are decimal. */
    HELPER_FIND_FUNCTIONS,
    HELPER_FIND_LINES,
    /* The offsets are of data, as if the file's first code reached that far. The reply is the same,
     * with no level outside the file's segments, and else the variable and its field in place of a
     * function and a file. */
    HELPER_FIND_VARIABLES,
    /* The reply has the reason why some of the code lacks these, and the remedy. */
    HELPER_EXPLAIN_NAMES,
    HELPER_EXPLAIN_LINES,
    HELPER_KEEP_ONLY, /* Closes every file whose key isn't among the offsets. */
    /* Its request is a struct pmu_unwind_request. The reply has the members of struct pmu_unwound.
     */
    HELPER_UNWIND,
};

enum {
    HELPER_MAX_OFFSETS = 512,
    HELPER_MAX_LEVELS = 16,
    HELPER_MAX_NAME = 512,
    HELPER_MAX_REPLY = 64 << 10,
};

/* Room for the descriptor that comes with a request. */
union helper_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

struct helper_request {
    uint32_t operation, n_offsets;
    uint64_t key;
    uint64_t offsets[HELPER_MAX_OFFSETS];
};

enum { PMU_UNWIND_MAPPINGS = 128, PMU_UNWIND_DEPTH = 128 };
enum { PMU_UNWIND_GAP = 0 }; /* Among return addresses, it stands for callers that are unknown. */

struct pmu_code_mapping {
    uint64_t start, end, offset;
    uint64_t key; /* Of its file, or 0. */
};

struct pmu_unwind_request {
    uint32_t operation, n_mappings;
    struct pmu_code_mapping mappings[PMU_UNWIND_MAPPINGS];
    uint32_t n_chain;
    uint64_t chain[PMU_UNWIND_DEPTH]; /* The return addresses that the kernel found. */
    struct pmu_stack_copy stack;
};

struct pmu_unwound {
    uint64_t missing_key; /* Unless 0, it stopped at a file that the helper doesn't have. */
    bool is_whole;        /* It reached the thread's first frame. */
    size_t depth;
    uint64_t addresses[PMU_UNWIND_DEPTH]; /* The sampled one, then the return addresses. */
};
