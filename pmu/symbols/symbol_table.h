/* Functions or variables by address, from an ELF file or from the kernel. Start from {0}. */
#pragma once

#include "pmu/symbols/libraries.h"

struct symbol {
    uint64_t start, size; /* The kernel's have no size, and reach to the next. */
    const char *name;
    bool is_stub;    /* In the linkage table: it only jumps to the function of that name. */
    bool is_unsized; /* The file gives it none, so `size` is the rest of its section. */
};

struct symbol_table {
    bool of_variables; /* Set it before the table is filled. */
    struct buffer symbols;
    struct buffer text; /* Holds the kernel's names, */
    Dwfl *session;      /* and this those of MiniDebugInfo. */
};

/* Fills an empty table from a file and its debug file, which may be NULL. Both must outlive it. */
void symbol_table_read_elf(struct symbol_table *table, Elf *elf, Elf *debug);

/* Fills an empty table from /proc/kallsyms. It stays empty if the addresses are hidden. */
void symbol_table_read_kernel(struct symbol_table *table, int fd);

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
void symbol_table_free(struct symbol_table *table);
