/* The layout is that of pcHeader, functab, _func and moduledata in Go's runtime/symtab.go. */
#include "pmu/symbols/go_table.h"

#include "pmu/symbols/sections.h"

/* Offsets in the header, whose last five fields are the offsets of the table's parts. */
enum {
    QUANTUM = 6,
    N_FUNCTIONS = 8,
    TEXT = 24,
    NAMES = 32,
    UNITS = 40,
    FILES = 48,
    VALUES = 56,
    FUNCTIONS = 64,
    HEADER_SIZE = 72
};

/* Offsets in a function's record. */
enum { NAME = 4, FILE_VALUES = 20, LINE_VALUES = 24, UNIT = 32 };

/* Words of moduledata. */
enum { MODULE_HEADER = 0, MODULE_NAMES = 1, MODULE_TEXT = 22 };

/* Whatever lies outside the table reads as 0 or "". */
static uint64_t number_at(const struct go_table *table, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    if (offset < table->size && size <= table->size - offset)
        memcpy(&number, table->bytes + offset, size);
    return number;
}

static const char *text_at(const struct go_table *table, uint64_t offset)
{
    bool is_whole = offset < table->size && memchr(table->bytes + offset, 0, table->size - offset);
    return is_whole ? (const char *)table->bytes + offset : "";
}

static uint64_t field(const struct go_table *table, int offset)
{
    return number_at(table, offset, 8);
}

static bool has_header(const struct go_table *table)
{
    uint64_t magic = number_at(table, 0, 6);
    return (magic == 0xfffffff0 || magic == 0xfffffff1) && number_at(table, QUANTUM + 1, 1) == 8 &&
           field(table, NAMES) >= HEADER_SIZE && field(table, FUNCTIONS) < table->size &&
           field(table, N_FUNCTIONS) < table->size / 8;
}

/* Since Go 1.26, the start of the code is only in the record that points to the table. */
static uint64_t find_text(const struct go_table *table, uint64_t table_address, Elf *elf)
{
    GElf_Shdr header;
    sections_foreach (section, &header, elf) {
        Elf_Data *data = header.sh_flags & SHF_WRITE ? libdw.elf_getdata(section, NULL) : NULL;
        if (!data || !data->d_buf)
            continue;
        const struct go_table words = {data->d_buf, data->d_size};
        for (size_t at = 0; at < words.size; at += 8)
            if (number_at(&words, at + 8 * MODULE_HEADER, 8) == table_address &&
                number_at(&words, at + 8 * MODULE_NAMES, 8) == table_address + field(table, NAMES))
                return number_at(&words, at + 8 * MODULE_TEXT, 8);
    }
    return 0;
}

static bool open_in_section(struct go_table *table, Elf *elf, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = section_find(elf, name, &header);
    Elf_Data *data = section ? libdw.elf_getdata(section, NULL) : NULL;
    for (size_t at = 0; data && data->d_buf && at < data->d_size; at += 8) {
        struct go_table found = {(const uint8_t *)data->d_buf + at, data->d_size - at};
        if (!has_header(&found))
            continue;
        found.text = field(&found, TEXT) ?: find_text(&found, header.sh_addr + at, elf);
        if (found.text)
            *table = found;
        return true;
    }
    return false;
}

void go_table_open(struct go_table *table, Elf *elf)
{
    if (open_in_section(table, elf, ".gopclntab") ||
        open_in_section(table, elf, ".data.rel.ro.gopclntab"))
        return;
    /* A C linker merges the table of a position-independent program with its neighbours. */
    if (section_exists(elf, ".go.buildinfo"))
        open_in_section(table, elf, ".data.rel.ro");
}

static uint32_t take_varint(const struct go_table *table, uint64_t *at)
{
    uint32_t number = 0;
    for (int shift = 0; shift < 32; shift += 7) {
        uint32_t byte = number_at(table, (*at)++, 1);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* A list of values has pairs: a change of the value, and for how much code it holds. -1 if the
 * list ends before `distance`. */
static int32_t value_at(const struct go_table *table, uint32_t list, uint64_t distance)
{
    uint32_t value = -1;
    for (uint64_t first = field(table, VALUES) + list, at = first, covered = 0;
         list && at < table->size;) {
        bool is_first = at == first;
        uint32_t change = take_varint(table, &at);
        if (!change && !is_first)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        covered += take_varint(table, &at) * number_at(table, QUANTUM, 1);
        if (distance < covered)
            return (int32_t)value;
    }
    return -1;
}

static void find_line(const struct go_table *table, uint64_t record, uint64_t distance,
                      struct pmu_source_line *out)
{
    int32_t file = value_at(table, number_at(table, record + FILE_VALUES, 4), distance);
    int32_t line = value_at(table, number_at(table, record + LINE_VALUES, 4), distance);
    if (file < 0 || line < 0)
        return;
    uint64_t index = number_at(table, record + UNIT, 4) + file;
    out->file =
        text_at(table, field(table, FILES) + number_at(table, field(table, UNITS) + 4 * index, 4));
    out->line = line;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct pmu_source_line *out)
{
    /* Each function has its start and the offset of its record. One more start ends the last. */
    uint64_t list = field(table, FUNCTIONS), offset = address - table->text;
    uint64_t low = 0, high = field(table, N_FUNCTIONS);
    if (offset < number_at(table, list, 4) || offset >= number_at(table, list + 8 * high, 4))
        return false;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (number_at(table, list + 8 * middle, 4) <= offset)
            low = middle;
        else
            high = middle;
    }
    uint64_t record = list + number_at(table, list + 8 * low + 4, 4);
    *out = (struct pmu_source_line){
        text_at(table, field(table, NAMES) + number_at(table, record + NAME, 4)), ""};
    find_line(table, record, offset - number_at(table, list + 8 * low, 4), out);
    return *out->function;
}
