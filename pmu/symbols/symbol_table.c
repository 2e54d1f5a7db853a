#include "pmu/symbols/symbol_table.h"

#include <stdlib.h>

#include "pmu/base/file.h"

/* The furthest that a symbol without a size is taken to reach. */
enum { MAX_UNSIZED = 64 << 10 };

/* Of several names for one address, the plainest comes last, where the search lands. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    int order = COMPARE(a->start, b->start) ?: !!a->size - !!b->size;
    order = order ?: (int)strspn(b->name, "_") - (int)strspn(a->name, "_");
    order = order ?: (int)strcspn(b->name, "@") - (int)strcspn(a->name, "@");
    return order ?: strcmp(b->name, a->name);
}

static void sort(struct symbol_table *table)
{
    if (table->symbols.size)
        qsort(table->symbols.data, table->symbols.size / sizeof(struct symbol),
              sizeof(struct symbol), compare_symbols);
}

static void add_section(struct symbol_table *table, Elf *elf, Elf_Scn *section, size_t names)
{
    Elf_Data *data = libdw.elf_getdata(section, NULL);
    GElf_Sym entry;
    for (int i = 0; data && libdw.gelf_getsym(data, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF)
            continue;
        struct symbol symbol = {entry.st_value, entry.st_size};
        symbol.name = libdw.elf_strptr(elf, names, entry.st_name);
        if (symbol.name && *symbol.name)
            buffer_add(&table->symbols, &symbol, sizeof(symbol));
    }
}

/* A symbol without a size ends with its section, or _init would cover the linkage table. */
static void end_with_section(struct symbol_table *table, const GElf_Shdr *header)
{
    struct symbol *symbols = (struct symbol *)table->symbols.data;
    for (size_t i = 0; i < table->symbols.size / sizeof(*symbols); i++)
        if (!symbols[i].size && symbols[i].start - header->sh_addr < header->sh_size)
            symbols[i].size = header->sh_addr + header->sh_size - symbols[i].start;
}

void symbol_table_add_elf(struct symbol_table *table, Elf *elf)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = libdw.elf_nextscn(elf, section));)
        if (libdw.gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            add_section(table, elf, section, header.sh_link);
    sort(table);
    for (Elf_Scn *section = NULL; (section = libdw.elf_nextscn(elf, section));)
        if (libdw.gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
            end_with_section(table, &header);
}

void symbol_table_read_kernel(struct symbol_table *table, int fd)
{
    file_read_rest(fd, SIZE_MAX, &table->text);
    buffer_text(&table->text); /* Ends it with a NUL. */
    /* A line is "ffffffff81000000 T name", perhaps with "\t[module]". */
    for (char *rest = table->text.data, *line, *type; (line = strsep(&rest, "\n"));) {
        struct symbol symbol = {strtoull(line, &type, 16)};
        if (!symbol.start || strlen(type) < 4 || !strchr("tTwW", type[1]))
            continue;
        type[strcspn(type, "\t")] = '\0';
        symbol.name = type + 3;
        buffer_add(&table->symbols, &symbol, sizeof(symbol));
    }
    sort(table);
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    const struct symbol *symbols = (const struct symbol *)table->symbols.data;
    size_t low = 0, high = table->symbols.size / sizeof(*symbols);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (symbols[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    uint64_t size = symbols[low - 1].size ?: MAX_UNSIZED;
    return address - symbols[low - 1].start < size ? &symbols[low - 1] : NULL;
}

void symbol_table_free(struct symbol_table *table)
{
    buffer_free(&table->symbols);
    buffer_free(&table->text);
}
