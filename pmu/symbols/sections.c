#include "pmu/symbols/sections.h"

Elf_Scn *section_next(Elf *elf, Elf_Scn *previous, GElf_Shdr *header)
{
    Elf_Scn *section = libdw.elf_nextscn(elf, previous);
    while (section && !libdw.gelf_getshdr(section, header))
        section = libdw.elf_nextscn(elf, section);
    return section;
}

Elf_Scn *section_find(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (libdw.elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    sections_foreach (section, header, elf)
        if (strcmp(libdw.elf_strptr(elf, names, header->sh_name) ?: "", name) == 0)
            return section;
    return NULL;
}

bool section_exists(Elf *elf, const char *name)
{
    return section_find(elf, name, &(GElf_Shdr){0});
}
