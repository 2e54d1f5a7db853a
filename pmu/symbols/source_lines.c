/* An address leads to its compilation unit, there to its function, and down that function's entries
 * to the calls that were inlined at it. The first two steps search indexes, which are made when
 * first needed and are small enough to keep: a profile comes back to the same units every minute.
 *
 * libdw's own ways don't serve. dwarf_addrdie() needs .debug_aranges, which clang leaves out, and
 * dwarf_getscopes() walks the whole unit for each address. */
#include "pmu/symbols/source_lines.h"

#include <dwarf.h>
#include <limits.h>
#include <unistd.h>

#include "pmu/symbols/entries.h"
#include "pmu/symbols/line_table.h"

enum { MAX_NESTING = 200 };

struct unit {
    Dwarf_Off entry, end;
    bool is_split, has_functions, has_rows;
    struct buffer functions, rows;
};

/* A lookup under way. */
struct search {
    struct dwarf_file *file;
    uint64_t address;
    Dwarf_Addr base;    /* Of a split unit's lists of ranges, which libdw takes to be 0. */
    const char *folder; /* In which the compiler ran. */
    bool has_table;
    struct line_table table;
    struct pmu_source_line *levels;
    size_t last;
};

/* Start from {.entry} or {.entry, .unit_base}. */
struct range_walk {
    Dwarf_Die *entry;
    Dwarf_Addr unit_base, base, start, end;
    ptrdiff_t at;
};

static bool next_range(struct range_walk *walk)
{
    walk->at = libdw.dwarf_ranges(walk->entry, walk->at, &walk->base, &walk->start, &walk->end);
    if (walk->at > 1 && !walk->base) { /* 1 is for a range that is in no list. */
        walk->start += walk->unit_base;
        walk->end += walk->unit_base;
    }
    return walk->at > 0;
}

static void add_ranges(struct buffer *ranges, struct range_walk walk, uint64_t offset)
{
    while (next_range(&walk))
        ranges_add(ranges, (struct range){walk.start, walk.end, offset});
}

static bool holds_address(const struct search *search, Dwarf_Die *entry)
{
    for (struct range_walk walk = {entry, search->base}; next_range(&walk);)
        if (walk.start <= search->address && search->address < walk.end)
            return true;
    return false;
}

static void index_units(struct source_lines *lines)
{
    struct dwarf_file *file = &lines->file;
    const struct bytes info = file->sections[DEBUG_INFO];
    size_t header_size;
    for (Dwarf_Off at = 0, next; at < info.size; at = next) {
        dwarf_file_trim(file);
        dwarf_file_need(file, info.at + at, DWARF_ENTRY_BYTES);
        Dwarf_Die entry;
        if (libdw.dwarf_nextcu(file->dwarf, at, &next, &header_size, NULL, NULL, NULL) != 0 ||
            next <= at || !libdw.dwarf_offdie(file->dwarf, at + header_size, &entry))
            break;
        int tag = libdw.dwarf_tag(&entry);
        if (tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit)
            continue;
        size_t offset = lines->units.size;
        struct unit unit = {at + header_size, next,
                            libdw.dwarf_hasattr(&entry, DW_AT_dwo_name) ||
                                libdw.dwarf_hasattr(&entry, DW_AT_GNU_dwo_name)};
        buffer_add(&lines->units, &unit, sizeof(unit));
        if (!lines->units.failed)
            add_ranges(&lines->unit_ranges, (struct range_walk){&entry}, offset);
    }
    ranges_sort(&lines->unit_ranges);
    lines->has_units = true;
}

/* A function may be defined in a namespace, a type or another function, but not in these. */
static bool may_hold_functions(int tag)
{
    return tag != DW_TAG_inlined_subroutine && tag != DW_TAG_subroutine_type &&
           tag != DW_TAG_call_site && tag != DW_TAG_GNU_call_site && tag != DW_TAG_array_type;
}

static void index_functions(struct buffer *ranges, Dwarf_Die *parent, Dwarf_Addr base, int nesting)
{
    Dwarf_Die entry;
    if (nesting > MAX_NESTING || libdw.dwarf_child(parent, &entry) != 0)
        return;
    do {
        int tag = libdw.dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram && libdw.dwarf_hasattr(&entry, DW_AT_declaration))
            continue;
        if (tag == DW_TAG_subprogram)
            add_ranges(ranges, (struct range_walk){&entry, base}, libdw.dwarf_dieoffset(&entry));
        if (may_hold_functions(tag))
            index_functions(ranges, &entry, base, nesting + 1);
    } while (libdw.dwarf_siblingof(&entry, &entry) == 0);
}

static void open_table(struct search *search, const Dwarf_Die *unit)
{
    struct dwarf_file *file = search->file;
    uint64_t offset = entry_number(file, unit, DW_AT_stmt_list, UINT64_MAX);
    struct bytes bytes = bytes_from(file->sections[DEBUG_LINE], offset);
    dwarf_file_need(file, bytes.at, LINE_TABLE_LENGTH_BYTES);
    dwarf_file_need(file, bytes.at, line_table_size(bytes));
    search->table = (struct line_table){file->sections[DEBUG_STR], file->sections[DEBUG_LINE_STR]};
    search->has_table = line_table_open(&search->table, bytes);
}

/* The path is as the compiler was given it, without the folder that it ran in. */
static void set_line(struct search *search, uint64_t file, unsigned line)
{
    static char paths[HELPER_MAX_LEVELS][PATH_MAX];
    char *path = paths[search->last];
    line_table_path(&search->table, file, path, PATH_MAX);
    size_t length = strlen(search->folder);
    if (length && strncmp(path, search->folder, length) == 0 && path[length] == '/')
        path += length + 1;
    search->levels[search->last].file = path;
    search->levels[search->last].line = line;
}

static void set_function(struct search *search, const Dwarf_Die *entry)
{
    struct dwarf_file *file = search->file;
    const char *name =
        entry_text(file, entry, DW_AT_linkage_name) ?: entry_text(file, entry, DW_AT_name);
    search->levels[search->last] = (struct pmu_source_line){
        name ?: "", "", .start_line = entry_number(file, entry, DW_AT_decl_line, 0)};
}

/* Beyond HELPER_MAX_LEVELS, the innermost takes the last place. */
static void add_inlined(struct search *search, const Dwarf_Die *call)
{
    if (search->last + 1 < HELPER_MAX_LEVELS) {
        if (search->has_table)
            set_line(search, entry_number(search->file, call, DW_AT_call_file, UINT64_MAX),
                     entry_number(search->file, call, DW_AT_call_line, 0));
        search->last++;
    }
    set_function(search, call);
}

/* Returns whether one of the entries below `parent` holds the address. */
static bool find_inlined(struct search *search, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die entry;
    if (nesting > MAX_NESTING || libdw.dwarf_child(parent, &entry) != 0)
        return false;
    do {
        int tag = libdw.dwarf_tag(&entry);
        if (tag == DW_TAG_inlined_subroutine && holds_address(search, &entry)) {
            add_inlined(search, &entry);
            find_inlined(search, &entry, nesting + 1);
            return true;
        }
        /* A block's own ranges may be missing, or lack some of what is inlined in it. */
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
            find_inlined(search, &entry, nesting + 1))
            return true;
    } while (libdw.dwarf_siblingof(&entry, &entry) == 0);
    return false;
}

static struct unit *find_unit(struct source_lines *lines, uint64_t address)
{
    if (lines->file.dwarf && !lines->has_units)
        index_units(lines);
    const struct range *range = ranges_find(&lines->unit_ranges, address);
    return range ? (struct unit *)(lines->units.data + range->offset) : NULL;
}

/* Makes a unit readable, and gives its first entry. */
static bool open_unit(struct source_lines *lines, const struct unit *unit, Dwarf_Die *entry)
{
    struct dwarf_file *file = &lines->file;
    if (unit != lines->last_unit)
        dwarf_file_trim(file);
    lines->last_unit = unit;
    dwarf_file_need(file, file->sections[DEBUG_INFO].at + unit->entry, unit->end - unit->entry);
    return libdw.dwarf_offdie(file->dwarf, unit->entry, entry);
}

bool source_lines_open_unit(struct source_lines *lines, size_t number, Dwarf_Die *entry)
{
    find_unit(lines, 0);
    return number < lines->units.size / sizeof(struct unit) &&
           open_unit(lines, (struct unit *)lines->units.data + number, entry);
}

static void find_functions(struct search *search, struct unit *unit, Dwarf *dwarf, Dwarf_Die entry)
{
    if (!unit->has_functions) {
        index_functions(&unit->functions, &entry, search->base, 0);
        ranges_sort(&unit->functions);
        unit->has_functions = true;
    }
    const struct range *function = ranges_find(&unit->functions, search->address);
    if (function && libdw.dwarf_offdie(dwarf, function->offset, &entry)) {
        set_function(search, &entry);
        find_inlined(search, &entry, 0);
    }
}

static void find_line(struct search *search, struct unit *unit)
{
    if (!unit->has_rows)
        line_table_index(&search->table, &unit->rows);
    unit->has_rows = true;
    uint32_t file, line;
    if (line_table_find(&search->table, &unit->rows, search->address, &file, &line))
        set_line(search, file, line);
}

size_t source_lines_find(struct source_lines *lines, uint64_t address,
                         struct pmu_source_line levels[HELPER_MAX_LEVELS])
{
    struct search search = {&lines->file, address, .levels = levels};
    struct unit *unit = find_unit(lines, address);
    Dwarf_Die entry;
    if (!unit || !open_unit(lines, unit, &entry))
        return 0;
    search.folder = entry_text(&lines->file, &entry, DW_AT_comp_dir) ?: "";
    open_table(&search, &entry);
    levels[0] = (struct pmu_source_line){"", ""};
    if (!unit->is_split) {
        find_functions(&search, unit, lines->file.dwarf, entry);
    } else if (unit == lines->skeleton && lines->split.file.dwarf) {
        libdw.dwarf_lowpc(&entry, &search.base);
        find_functions(&search, unit, lines->split.file.dwarf, lines->split.entry);
    }
    if (search.has_table)
        find_line(&search, unit);
    return search.last + 1;
}

void source_lines_want_split_file(struct source_lines *lines, uint64_t address, const char **folder,
                                  const char **name)
{
    source_lines_close_split_file(lines);
    const struct unit *unit = find_unit(lines, address);
    Dwarf_Die entry;
    if (!unit || !unit->is_split || !open_unit(lines, unit, &entry))
        return;
    lines->skeleton = unit;
    *folder = entry_text(&lines->file, &entry, DW_AT_comp_dir) ?: "";
    *name = entry_text(&lines->file, &entry, DW_AT_dwo_name)
                ?: entry_text(&lines->file, &entry, DW_AT_GNU_dwo_name) ?: "";
}

bool source_lines_attach_split_file(struct source_lines *lines, int fd)
{
    Dwarf_Die entry;
    split_unit_close(&lines->split);
    if (lines->skeleton && open_unit(lines, lines->skeleton, &entry))
        return split_unit_open(&lines->split, fd, &lines->file, &entry);
    close(fd);
    return false;
}

bool source_lines_needs_split_file(struct source_lines *lines, uint64_t address)
{
    const struct unit *unit = find_unit(lines, address);
    return unit && unit->is_split && unit != lines->skeleton;
}

void source_lines_close_split_file(struct source_lines *lines)
{
    split_unit_close(&lines->split);
    lines->skeleton = NULL;
}

void source_lines_free(struct source_lines *lines)
{
    array_foreach (unit, (struct unit *)lines->units.data,
                   lines->units.size / sizeof(struct unit)) {
        buffer_free(&unit->functions);
        buffer_free(&unit->rows);
    }
    source_lines_close_split_file(lines);
    buffer_free(&lines->units);
    buffer_free(&lines->unit_ranges);
    dwarf_file_close(&lines->file);
    *lines = (struct source_lines){0};
}
