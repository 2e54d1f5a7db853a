/* DWARF has no index of variables by address, so the units are walked, and no further than needed.
 * From a variable, its type leads down through arrays and members to the one that holds the byte.
 * A member that fills its whole struct is passed over in silence: that is how C++, Rust and Go wrap
 * an atomic, and nobody calls their counter `hits._M_i`. */
#include "pmu/symbols/fields.h"

#include <dwarf.h>

#include "pmu/machine/kernel.h"
#include "pmu/symbols/entries.h"
#include "pmu/symbols/ranges.h"

enum { MAX_NESTING = 32, MAX_TYPES = 64, TYPE_BYTES = 256 << 10 };

struct unit_walk {
    struct buffer *variables;
    struct bytes addresses; /* The unit's part of .debug_addr. */
    uint64_t wanted;
    bool is_found;
};

/* 0 unless its location is just an address. */
static uint64_t address_of(const struct unit_walk *walk, Dwarf_Die *variable)
{
    Dwarf_Block block;
    if (libdw.dwarf_formblock(libdw.dwarf_attr(variable, DW_AT_location, &(Dwarf_Attribute){0}),
                              &block))
        return 0;
    struct bytes code = {block.data, block.length};
    uint8_t operation = bytes_take_byte(&code);
    uint64_t address = 0;
    if (operation == DW_OP_addr)
        address = bytes_take_number(&code, sizeof(address));
    else if (operation == DW_OP_addrx)
        address = bytes_number_at(
            walk->addresses, bytes_take_leb128(&code, false) * sizeof(address), sizeof(address));
    return code.size ? 0 : address;
}

static void index_variables(struct unit_walk *walk, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die entry;
    if (nesting > MAX_NESTING || libdw.dwarf_child(parent, &entry) != 0)
        return;
    do {
        int tag = libdw.dwarf_tag(&entry);
        uint64_t address = tag == DW_TAG_variable ? address_of(walk, &entry) : 0;
        ranges_add(walk->variables,
                   (struct range){address, address + 1, libdw.dwarf_dieoffset(&entry)});
        walk->is_found |= address == walk->wanted;
        if (tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
            tag == DW_TAG_lexical_block)
            index_variables(walk, &entry, nesting + 1);
    } while (libdw.dwarf_siblingof(&entry, &entry) == 0);
}

static bool find_variable(struct fields *fields, struct source_lines *source, uint64_t address,
                          int64_t deadline_ns, Dwarf_Die *out)
{
    struct dwarf_file *file = &source->file;
    struct unit_walk walk = {&fields->variables, .wanted = address,
                             .is_found = ranges_find(&fields->variables, address)};
    size_t before = fields->n_units;
    Dwarf_Die unit;
    for (; !walk.is_found && kernel_now_ns() < deadline_ns &&
           source_lines_open_unit(source, fields->n_units, &unit);
         fields->n_units++) {
        walk.addresses =
            bytes_from(file->sections[DEBUG_ADDR], entry_number(file, &unit, DW_AT_addr_base, 0));
        index_variables(&walk, &unit, 0);
    }
    if (fields->n_units != before)
        ranges_sort(&fields->variables);
    const struct range *found = ranges_find(&fields->variables, address);
    if (!found)
        return false;
    dwarf_file_need(file, file->sections[DEBUG_INFO].at + found->offset, DWARF_ENTRY_BYTES);
    return libdw.dwarf_offdie(file->dwarf, found->offset, out);
}

/* Gives an entry's type without its aliases and qualifiers, and returns its size, or 0. */
static Dwarf_Word find_type(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Die *type)
{
    for (int i = 0; i < MAX_TYPES && entry_follow(file, &entry, DW_AT_type, type); i++) {
        int tag = libdw.dwarf_tag(type);
        Dwarf_Word size;
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_atomic_type && tag != DW_TAG_restrict_type)
            return libdw.dwarf_aggregate_size(type, &size) == 0 ? size : 0;
        entry = *type;
    }
    return 0;
}

struct part {
    Dwarf_Die type;
    Dwarf_Word start, size;
    const char *name; /* NULL for a base class, or a member without one. */
};

/* An empty base class lies where the first member does, so the last that holds the byte counts. */
static struct part find_member(struct dwarf_file *file, Dwarf_Die *record, uint64_t offset)
{
    struct part found = {0};
    Dwarf_Die entry;
    dwarf_file_need(file, record->addr, TYPE_BYTES);
    if (libdw.dwarf_child(record, &entry) != 0)
        return found;
    do {
        int tag = libdw.dwarf_tag(&entry);
        if (tag != DW_TAG_member && tag != DW_TAG_inheritance)
            continue;
        struct part member = {
            .start = entry_number(file, &entry, DW_AT_data_member_location, UINT64_MAX),
            .name = entry_text(file, &entry, DW_AT_name)};
        member.size = member.start <= offset ? find_type(file, entry, &member.type) : 0;
        if (offset - member.start < member.size)
            found = member;
    } while (libdw.dwarf_siblingof(&entry, &entry) == 0);
    return found;
}

void fields_find(struct fields *fields, struct source_lines *source, uint64_t address,
                 uint64_t offset, int64_t deadline_ns, struct buffer *out)
{
    struct dwarf_file *file = &source->file;
    Dwarf_Die variable;
    if (!find_variable(fields, source, address, deadline_ns, &variable))
        return;
    struct part whole = {0};
    whole.size = find_type(file, variable, &whole.type);
    bool in_array = false;
    for (int i = 0; i < MAX_TYPES && whole.size; i++) {
        int tag = libdw.dwarf_tag(&whole.type);
        struct part part = {0};
        if (tag == DW_TAG_array_type) {
            part.size = find_type(file, whole.type, &part.type);
            part.start = part.size ? offset - offset % part.size : 0;
            in_array = true;
        } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) {
            part = find_member(file, &whole.type, offset);
        }
        if (part.name && part.size < whole.size) {
            buffer_printf(out, "%s.%.*s", in_array ? "[]" : "", HELPER_MAX_NAME, part.name);
            in_array = false;
        }
        offset -= part.start;
        whole = part;
    }
}

void fields_free(struct fields *fields)
{
    buffer_free(&fields->variables);
    fields->n_units = 0;
}
