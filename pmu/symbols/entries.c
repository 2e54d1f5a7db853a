#include "pmu/symbols/entries.h"

#include <dwarf.h>

enum { MAX_REFERENCES = 16 };

static bool follow(struct dwarf_file *file, Dwarf_Attribute *reference, Dwarf_Die *out)
{
    Dwarf_Die unit;
    if (!libdw.dwarf_formref_die(reference, out) || !libdw.dwarf_diecu(out, &unit, NULL, NULL))
        return false;
    dwarf_file_need(file, unit.addr, DWARF_ENTRY_BYTES);
    dwarf_file_need(file, out->addr, DWARF_ENTRY_BYTES);
    return true;
}

static Dwarf_Attribute *find_attribute(struct dwarf_file *file, Dwarf_Die entry, unsigned name,
                                       Dwarf_Attribute *out)
{
    for (int i = 0; i < MAX_REFERENCES; i++) {
        if (libdw.dwarf_attr(&entry, name, out))
            return out;
        Dwarf_Attribute *reference = libdw.dwarf_attr(&entry, DW_AT_abstract_origin, out)
                                         ?: libdw.dwarf_attr(&entry, DW_AT_specification, out);
        if (!follow(file, reference, &entry))
            break;
    }
    return NULL;
}

const char *entry_text(struct dwarf_file *file, const Dwarf_Die *entry, unsigned name)
{
    return libdw.dwarf_formstring(find_attribute(file, *entry, name, &(Dwarf_Attribute){0}));
}

Dwarf_Word entry_number(struct dwarf_file *file, const Dwarf_Die *entry, unsigned name,
                        Dwarf_Word otherwise)
{
    Dwarf_Word number;
    Dwarf_Attribute *attribute = find_attribute(file, *entry, name, &(Dwarf_Attribute){0});
    return libdw.dwarf_formudata(attribute, &number) == 0 ? number : otherwise;
}

bool entry_follow(struct dwarf_file *file, const Dwarf_Die *entry, unsigned name, Dwarf_Die *out)
{
    return follow(file, find_attribute(file, *entry, name, &(Dwarf_Attribute){0}), out);
}
