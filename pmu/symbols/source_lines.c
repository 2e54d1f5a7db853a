#include "pmu/symbols/source_lines.h"

#include <dwarf.h>

enum { MAX_NESTING = 200 };

struct code_range {
    uint64_t start, end;
    Dwarf_Die entry;
};

static void add_ranges(struct buffer *ranges, Dwarf_Die *entry)
{
    struct code_range range = {.entry = *entry};
    Dwarf_Addr base;
    for (ptrdiff_t at = 0;
         (at = libdw.dwarf_ranges(entry, at, &base, &range.start, &range.end)) > 0;)
        if (range.start) /* The linker leaves discarded code at 0. */
            buffer_add(ranges, &range, sizeof(range));
}

/* The first range after `previous` that holds `address`. */
static struct code_range *next_range(struct buffer *ranges, struct code_range *previous,
                                     uint64_t address)
{
    struct code_range *all = (struct code_range *)ranges->data;
    for (size_t i = previous ? previous - all + 1 : 0; i < ranges->size / sizeof(*all); i++)
        if (all[i].start <= address && address < all[i].end)
            return &all[i];
    return NULL;
}

/* dwarf_addrdie() needs .debug_aranges, which clang leaves out. */
static Dwarf_Die *find_unit(struct source_lines *lines, uint64_t address)
{
    Dwarf_Die entry;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         !lines->has_units &&
         libdw.dwarf_get_units(lines->dwarf, unit, &unit, NULL, &type, &entry, NULL) == 0;)
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            add_ranges(&lines->units, &entry);
    lines->has_units = true;
    struct code_range *range = next_range(&lines->units, NULL, address);
    return range ? &range->entry : NULL;
}

/* One walk of a unit serves all its addresses; dwarf_getscopes() would walk it for each. */
static void add_functions(struct buffer *ranges, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die entry;
    if (nesting > MAX_NESTING || libdw.dwarf_child(parent, &entry) != 0)
        return;
    do {
        int tag = libdw.dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
            add_ranges(ranges, &entry);
        add_functions(ranges, &entry, nesting + 1);
    } while (libdw.dwarf_siblingof(&entry, &entry) == 0);
}

static const char *text_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return libdw.dwarf_formstring(libdw.dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    libdw.dwarf_formudata(libdw.dwarf_attr_integrate(entry, name, &attribute), &number);
    return number;
}

/* As the compiler was given it, without the folder that it ran in. */
static const char *short_path(Dwarf_Die *unit, const char *path)
{
    const char *folder = text_of(unit, DW_AT_comp_dir) ?: "";
    size_t length = strlen(folder);
    if (path && length && strncmp(path, folder, length) == 0 && path[length] == '/')
        return path + length + 1;
    return path ?: "";
}

static void set_call_site(struct pmu_source_line *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    if (libdw.dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;
    Dwarf_Word file = number_of(inlined, DW_AT_call_file);
    caller->file = short_path(unit, libdw.dwarf_filesrc(files, file, NULL, NULL));
    caller->line = number_of(inlined, DW_AT_call_line);
}

static void set_line(struct pmu_source_line *level, Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Line *line = libdw.dwarf_getsrc_die(unit, address);
    int number;
    if (!line || libdw.dwarf_lineno(line, &number) != 0)
        return;
    level->file = short_path(unit, libdw.dwarf_linesrc(line, NULL, NULL));
    level->line = number;
}

size_t source_lines_find(struct source_lines *lines, uint64_t address,
                         struct pmu_source_line levels[HELPER_MAX_LEVELS])
{
    Dwarf_Die *unit = lines->dwarf ? find_unit(lines, address) : NULL;
    if (!unit)
        return 0;
    if (lines->indexed != unit->addr) {
        lines->indexed = unit->addr;
        lines->functions.size = 0;
        add_functions(&lines->functions, unit, 0);
    }

    size_t last = 0;
    levels[0] = (struct pmu_source_line){"", ""};
    for (struct code_range *range = NULL;
         (range = next_range(&lines->functions, range, address));) {
        Dwarf_Die *entry = &range->entry;
        if (libdw.dwarf_tag(entry) == DW_TAG_subprogram)
            last = 0;
        else if (last + 1 < HELPER_MAX_LEVELS) /* Beyond that, the innermost takes the place. */
            set_call_site(&levels[last++], unit, entry);
        const char *name = text_of(entry, DW_AT_linkage_name) ?: text_of(entry, DW_AT_name);
        levels[last] = (struct pmu_source_line){name ?: "", ""};
    }
    set_line(&levels[last], unit, address);
    return last + 1;
}

void source_lines_free(struct source_lines *lines)
{
    if (lines->dwarf)
        libdw.dwarf_end(lines->dwarf);
    buffer_free(&lines->units);
    buffer_free(&lines->functions);
    *lines = (struct source_lines){0};
}
