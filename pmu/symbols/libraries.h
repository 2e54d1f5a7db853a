/* libdw, with its libelf and zlib, and the demangler of C++. They are loaded by hand, so that only
 * the helper pays for them and the program runs without them. */
#pragma once

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <gelf.h>
#include <zlib.h>

#include "pmu/base/buffer.h"

// clang-format off
#define LIBDW_FUNCTIONS(X)                                                                         \
    X(elf_version) X(elf_begin) X(elf_memory) X(elf_end) X(elf_kind) X(elf_getphdrnum)             \
    X(elf_getshdrstrndx) X(elf_nextscn) X(elf_getdata) X(elf_strptr) X(elf_rawfile)                \
    X(gelf_getphdr) X(gelf_getshdr) X(gelf_getsym)                                                 \
    X(dwelf_elf_gnu_build_id) X(dwelf_elf_gnu_debuglink) X(dwelf_dwarf_gnu_debugaltlink)           \
    X(dwarf_begin_elf) X(dwarf_end) X(dwarf_setalt) X(dwarf_nextcu) X(dwarf_offdie)                \
    X(dwarf_dieoffset) X(dwarf_diecu) X(dwarf_ranges) X(dwarf_lowpc) X(dwarf_child)                \
    X(dwarf_siblingof) X(dwarf_tag) X(dwarf_attr) X(dwarf_hasattr) X(dwarf_formstring)             \
    X(dwarf_formudata) X(dwarf_formref_die) X(gelf_getehdr) X(gelf_getchdr) X(gelf_getrela)        \
    X(elf_getscn) X(elf_rawdata) X(gelf_fsize) X(elf_compress) X(elf_compress_gnu)                 \
    X(dwfl_begin) X(dwfl_end) X(dwfl_report_module) X(dwfl_module_info)                            \
    X(dwfl_module_getsymtab) X(dwfl_module_getsym_info) X(dwarf_cu_info)                           \
    X(dwarf_getcfi) X(dwarf_getcfi_elf) X(dwarf_cfi_end) X(dwarf_cfi_addrframe)                    \
    X(dwarf_frame_info) X(dwarf_frame_cfa) X(dwarf_frame_register)                                 \
    X(dwarf_formblock) X(dwarf_aggregate_size)                                                     \
    X(crc32_z) X(inflateInit_) X(inflateCopy) X(inflate) X(inflateEnd)
// clang-format on

#define DECLARE(name) __typeof__(name) *(name);
extern struct libdw {
    LIBDW_FUNCTIONS(DECLARE)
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
