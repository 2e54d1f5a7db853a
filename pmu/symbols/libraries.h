/* libdw and the demangler of C++. They are loaded by hand, so that only the helper pays for them
 * and the program runs without them. */
#pragma once

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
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
    X(dwarf_filesrc) X(gelf_getehdr) X(gelf_getchdr) X(gelf_getrela) X(elf_getscn)                 \
    X(dwfl_begin) X(dwfl_end) X(dwfl_report_module) X(dwfl_report_end) X(dwfl_module_info)         \
    X(dwfl_module_getsymtab) X(dwfl_module_getsym_info) X(dwfl_attach_state)                       \
    X(dwfl_getthread_frames) X(dwfl_frame_pc) X(dwfl_thread_state_registers)                       \
    X(dwfl_thread_state_register_pc) X(dwfl_frame_thread) X(dwfl_thread_dwfl) X(dwfl_addrmodule)   \
    X(dwfl_module_eh_cfi) X(dwarf_cfi_addrframe)
// clang-format on

#define DECLARE(name) __typeof__(name) *(name);
extern struct libdw {
    LIBDW_FUNCTIONS(DECLARE)
    unsigned long (*crc32_z)(unsigned long crc, const void *bytes, size_t size); /* From zlib. */
} libdw;
#undef DECLARE

/* False if libdw is missing. Without the demangler, names merely stay as they are. */
bool libraries_load(void);

/* A libdwfl session that reads only the files which are added to it. NULL if memory is short. */
Dwfl *session_begin(void);

/* Adds a file that is loaded from `start` to `end`. It must outlive the session. */
Dwfl_Module *session_add(Dwfl *session, Elf *elf, uint64_t start, uint64_t end);

/* Adds a reply field with the name, shortened to HELPER_MAX_NAME. */
void add_name_field(struct buffer *reply, const char *name);

/* The same for a symbol: as a programmer would write it, and followed by `suffix`. */
void add_demangled_field(struct buffer *reply, const char *name, const char *suffix);
