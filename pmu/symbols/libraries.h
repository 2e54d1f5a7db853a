/* libdw and the C++ demangler. They are loaded by hand, so that only the helper pays for them and
 * the program runs without them. */
#pragma once

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>

#include "pmu/base/buffer.h"

// clang-format off
#define LIBDW_FUNCTIONS(X)                                                                         \
    X(elf_version) X(elf_begin) X(elf_memory) X(elf_end) X(elf_kind) X(elf_getphdrnum)             \
    X(elf_getshdrstrndx) X(elf_nextscn) X(elf_getdata) X(elf_strptr) X(elf_rawfile)                \
    X(gelf_getphdr) X(gelf_getshdr) X(gelf_getsym)                                                 \
    X(dwelf_elf_gnu_build_id) X(dwelf_elf_gnu_debuglink) X(dwelf_dwarf_gnu_debugaltlink)           \
    X(dwarf_begin_elf) X(dwarf_end) X(dwarf_setalt) X(dwarf_get_units) X(dwarf_ranges)             \
    X(dwarf_child) X(dwarf_siblingof) X(dwarf_tag) X(dwarf_attr_integrate) X(dwarf_formstring)     \
    X(dwarf_formudata) X(dwarf_getsrc_die) X(dwarf_linesrc) X(dwarf_lineno) X(dwarf_getsrcfiles)   \
    X(dwarf_filesrc)
// clang-format on

#define DECLARE(name) __typeof__(name) *(name);
extern struct libdw {
    LIBDW_FUNCTIONS(DECLARE)
    unsigned long (*crc32_z)(unsigned long crc, const void *bytes, size_t size); /* From zlib. */
} libdw;
#undef DECLARE

/* False if libdw is missing. Without the demangler, names merely stay as they are. */
bool libraries_load(void);

/* Adds a reply field with the name as a programmer would write it, cut to HELPER_MAX_NAME. */
void add_demangled_field(struct buffer *reply, const char *name);
