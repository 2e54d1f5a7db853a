/* A program or library with its debug files, inside the helper. Start from {0}.
 * Each function that is given a descriptor takes it, even when it fails. */
#pragma once

#include "pmu/symbols/fields.h"
#include "pmu/symbols/go_table.h"
#include "pmu/symbols/source_lines.h"
#include "pmu/symbols/symbol_table.h"

struct binary {
    struct elf_file main, debug, shared;
    bool saw_other_build;                   /* A debug file was offered that belongs to one. */
    bool has_symbols;                       /* They are read when first needed. */
    struct symbol_table symbols, variables; /* The second has been read if it is of variables. */
    struct fields fields;
    struct go_table go;
    struct source_lines lines;
    struct dwarf_file shared_source;
    bool has_eh_frame, has_debug_frame; /* Whether these have been looked for. */
    Dwarf_CFI *eh_frame;
    struct dwarf_file debug_frame;
};

bool binary_open(struct binary *binary, int fd);
bool binary_open_vdso(struct binary *binary);
void binary_close(struct binary *binary);

/* Whether one of its files has been written to since it was opened. */
bool binary_has_changed(const struct binary *binary);

/* Whether dwz has moved some of its debug information to another file. */
bool binary_shares_source(const struct binary *binary);

/* Turns an offset in the file into an address. False if no segment holds it. */
bool binary_to_address(const struct binary *binary, uint64_t *offset);

bool binary_read_code(const struct binary *binary, uint64_t address, void *code, size_t size);

/* The rules for unwinding a frame at `address`, for the caller to free. NULL if there are none. */
Dwarf_Frame *binary_find_rules(struct binary *binary, uint64_t address);

/* These add the reply fields that protocol.h describes. */
void binary_add_build_id(const struct binary *binary, struct buffer *reply);
void binary_describe_debug_file(const struct binary *binary, struct buffer *reply);
void binary_read_source(struct binary *binary, struct buffer *reply);
void binary_describe_split_file(struct binary *binary, uint64_t offset, struct buffer *reply);
void binary_look_up(struct binary *binary, uint64_t offset, bool lines, struct buffer *reply);
void binary_look_up_variable(struct binary *binary, uint64_t offset, int64_t deadline_ns,
                             struct buffer *reply);

/* These return false unless the file belongs to the binary, by build id or checksum. */
bool binary_attach_debug_file(struct binary *binary, int fd);
bool binary_attach_shared_file(struct binary *binary, int fd);
bool binary_attach_split_file(struct binary *binary, int fd);

/* Whether an offset's lines need another split file than the one that was described last. */
bool binary_needs_split_file(struct binary *binary, uint64_t offset);
void binary_close_split_file(struct binary *binary);
