/* The attributes of DWARF's entries. As dwarf_attr_integrate() does, these follow an entry to those
 * that it completes, but they ask for the bytes that they go to, in whichever unit. */
#pragma once

#include "pmu/symbols/dwarf_file.h"

enum { DWARF_ENTRY_BYTES = 4096 };

const char *entry_text(struct dwarf_file *file, const Dwarf_Die *entry,
                       unsigned name); /* Or NULL. */
Dwarf_Word entry_number(struct dwarf_file *file, const Dwarf_Die *entry, unsigned name,
                        Dwarf_Word otherwise);

/* Gives the entry that an attribute refers to. */
bool entry_follow(struct dwarf_file *file, const Dwarf_Die *entry, unsigned name, Dwarf_Die *out);
