/* The texts and the places in code or data that a profile's stacks refer to by number. Each is kept
 * once. All are raw text from outside. Start from {0}. Not thread-safe while it grows. */
#pragma once

#include "pmu/base/buffer.h"
#include "pmu/profile/access.h"

/* Whose code it is. */
enum pmu_origin {
    PMU_PROGRAM,
    PMU_LIBRARY, /* A language's standard library, which waits on the program's behalf. */
    PMU_RUNTIME, /* An interpreter or a virtual machine. */
    PMU_JIT,
};

struct pmu_location {
    const char *module;
    const char *function, *file; /* NULL if unknown. */
    const struct pmu_location *inlined_into;
    /* As objdump shows it, or the offset in a module that can't be read. In the kernel it counts
     * from the function, so that nothing betrays where code lies in memory. */
    uint64_t address;
    unsigned line;
    bool has_address, in_kernel;
    const char *build_id; /* In hexadecimal; NULL if it is unknown or wasn't looked up. */
    const char *note;     /* Why the function or the line is unknown, and the remedy. */
    unsigned start_line;  /* The function's first, or 0. */
    uint64_t offset; /* In its file. In the kernel it is a secret, and 0 unless it is pending. */

    /* It has yet to be looked up, or a later lookup may do better. */
    bool is_pending;
    uint64_t module_key; /* The recorder's, while it is pending. */

    /* Of data, `module` is its name: a variable's, a file's, or one such as "[heap]". While it is
     * pending, the kind is what it has if it proves to be no variable. */
    enum pmu_data_kind data_kind;
    const char *field; /* What follows a variable's name, such as ".hits"; or NULL. */

    enum pmu_origin origin; /* Only after pmu_mark_origins(). */
    uint32_t id;
};

/* Adds the function's name as it is; or the module's, with the offset if that is wanted. */
void pmu_location_add_name(struct buffer *out, const struct pmu_location *location,
                           bool with_offset);

extern const char *const pmu_data_kind_names[PMU_DATA_KINDS];

static inline enum pmu_data_kind pmu_data_kind_of(const struct pmu_location *data)
{
    return data->is_pending || !data->data_kind ? PMU_DATA_UNKNOWN : data->data_kind;
}

bool pmu_location_is_truncation(const struct pmu_location *location);

/* Whether offsets in that module mean something: not if it only stands for what is unknown. */
bool pmu_module_has_addresses(const char *module);

struct pmu_dictionary {
    struct buffer texts, locations; /* Pointers, by id less one. */
    void *text_tree, *location_tree;
    size_t bytes;
    bool lacked_room;
};

/* Where room or memory is short, these give NULL and an unknown location, which have the id 0. */
const char *pmu_dictionary_add_text(struct pmu_dictionary *names,
                                    const char *text); /* NULL for "" too. */

/* What `like` points to must be of these names. */
const struct pmu_location *pmu_dictionary_add_location(struct pmu_dictionary *names,
                                                       const struct pmu_location *like);

uint32_t pmu_text_id(const char *text); /* Of what pmu_dictionary_add_text() gave. */

/* Either may be NULL. The second is as pod_names.h gives it. */
struct pmu_cgroup {
    const char *path, *in_cluster;
};

/* A cgroup's id is that of its path. */
uint32_t pmu_dictionary_add_cgroup(struct pmu_dictionary *names, struct pmu_cgroup cgroup);
struct pmu_cgroup pmu_dictionary_cgroup(const struct pmu_dictionary *names, uint64_t id);

/* Each is one more than the highest id. */
size_t pmu_dictionary_count_texts(const struct pmu_dictionary *names);
size_t pmu_dictionary_count_locations(const struct pmu_dictionary *names);

const char *pmu_dictionary_text(const struct pmu_dictionary *names, uint64_t id);
const struct pmu_location *pmu_dictionary_location(const struct pmu_dictionary *names, uint64_t id);

/* A location other than 0, to be changed. Those added later no longer find the earlier ones. */
struct pmu_location *pmu_dictionary_edit(struct pmu_dictionary *names, uint64_t id);

void pmu_dictionary_free(struct pmu_dictionary *names);
