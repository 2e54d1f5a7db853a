/* The sections of an ELF file, inside the helper. */
#pragma once

#include "pmu/symbols/libraries.h"

/* Declares `section`, and fills in *header for each in turn. */
#define sections_foreach(section, header, elf)                                                     \
    for (Elf_Scn * (section) = NULL; ((section) = section_next(elf, section, header));)

Elf_Scn *section_next(Elf *elf, Elf_Scn *previous, GElf_Shdr *header);
Elf_Scn *section_find(Elf *elf, const char *name, GElf_Shdr *header); /* NULL if there is none. */
bool section_exists(Elf *elf, const char *name);
