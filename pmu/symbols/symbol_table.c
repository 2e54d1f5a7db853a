#include "pmu/symbols/symbol_table.h"

#include <stdlib.h>

#include "pmu/base/file.h"
#include "pmu/symbols/sections.h"

/* The furthest that a symbol of the kernel is taken to reach. */
enum { MAX_UNSIZED = 64 << 10 };

enum { STUB_SIZE = 16 };

/* Of several names for one address, the plainest comes last, where the search lands. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    int order = COMPARE(a->start, b->start);
    order = order ?: b->is_unsized - a->is_unsized;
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

static bool is_function(const GElf_Sym *entry)
{
    int type = GELF_ST_TYPE(entry->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC) && entry->st_shndx != SHN_UNDEF;
}

static void add_sized(struct symbol_table *table, const GElf_Sym *entry, const char *name)
{
    struct symbol symbol = {entry->st_value, entry->st_size, name};
    bool is_variable = GELF_ST_TYPE(entry->st_info) == STT_OBJECT && entry->st_shndx != SHN_UNDEF;
    if ((table->of_variables ? is_variable : is_function(entry)) && symbol.size && name && *name)
        buffer_add(&table->symbols, &symbol, sizeof(symbol));
}

/* Assembly may lack a size, and a type too. A local label without either is part of a function. */
static void add_unsized(struct symbol_table *table, Elf *elf, const GElf_Sym *entry,
                        const char *name)
{
    bool is_global_label =
        GELF_ST_TYPE(entry->st_info) == STT_NOTYPE && GELF_ST_BIND(entry->st_info) != STB_LOCAL;
    GElf_Shdr code;
    if (!(is_function(entry) || is_global_label) || !name || !*name ||
        !libdw.gelf_getshdr(libdw.elf_getscn(elf, entry->st_shndx), &code) ||
        !(code.sh_flags & SHF_EXECINSTR) || entry->st_value - code.sh_addr >= code.sh_size)
        return;
    struct symbol symbol = {entry->st_value, code.sh_addr + code.sh_size - entry->st_value, name,
                            .is_unsized = true};
    buffer_add(&table->symbols, &symbol, sizeof(symbol));
}

/* A symbol without a size reaches to the next only in a table that has every function. Stripping
 * takes the local ones first, and they precede the others. */
static void add_section(struct symbol_table *table, Elf *elf, Elf_Scn *section, size_t names)
{
    Elf_Data *data = libdw.elf_getdata(section, NULL);
    GElf_Sym entry;
    bool has_locals = false;
    for (int i = 0; data && libdw.gelf_getsym(data, i, &entry); i++) {
        const char *name = libdw.elf_strptr(elf, names, entry.st_name);
        has_locals |= is_function(&entry) && GELF_ST_BIND(entry.st_info) == STB_LOCAL;
        if (entry.st_size)
            add_sized(table, &entry, name);
        else if (has_locals && !table->of_variables)
            add_unsized(table, elf, &entry, name);
    }
}

/* One that lies within a function with a size is only a label there. */
static void drop_labels(struct symbol_table *table)
{
    struct symbol *symbols = (struct symbol *)table->symbols.data;
    size_t kept = 0;
    uint64_t end = 0;
    for (size_t i = 0; i < table->symbols.size / sizeof(*symbols); i++) {
        if (!symbols[i].is_unsized)
            end = symbols[i].start + symbols[i].size;
        if (!symbols[i].is_unsized || symbols[i].start >= end)
            symbols[kept++] = symbols[i];
    }
    table->symbols.size = kept * sizeof(*symbols);
}

/* Fedora and RHEL keep the symbols that they strip in a compressed section. */
static void add_mini_debug_info(struct symbol_table *table, Elf *elf)
{
    if (table->session || !section_exists(elf, ".gnu_debugdata") ||
        !(table->session = session_begin()))
        return;
    Dwfl_Module *module = session_add(table->session, elf, 0, UINT32_MAX);
    for (int i = 0, count = libdw.dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym entry;
        const char *name =
            libdw.dwfl_module_getsym_info(module, i, &entry, &(GElf_Addr){0}, NULL, NULL, NULL);
        if (name)
            add_sized(table, &entry, name);
    }
}

/* The address of the first of `count` stubs. 0 unless they have the usual layout: a header of 16
 * bytes on x86-64 and 32 on arm64, or none in the second table that indirect branch tracking adds.
 */
static uint64_t find_stubs(Elf *elf, size_t count)
{
    GElf_Shdr header;
    GElf_Ehdr file;
    if (!libdw.gelf_getehdr(elf, &file) ||
        (file.e_machine != EM_X86_64 && file.e_machine != EM_AARCH64))
        return 0;
    size_t skipped = file.e_machine == EM_X86_64 ? 16 : 32;
    if (section_find(elf, ".plt.sec", &header))
        skipped = 0;
    else if (!section_find(elf, ".plt", &header))
        return 0;
    return header.sh_size == skipped + count * STUB_SIZE ? header.sh_addr + skipped : 0;
}

/* The stubs are in the order of the slots that their relocations fill. */
static void add_stubs(struct symbol_table *table, Elf *elf)
{
    GElf_Shdr header, of_symbols;
    Elf_Scn *section = section_find(elf, ".rela.plt", &header);
    Elf_Scn *symbols = section ? libdw.elf_getscn(elf, header.sh_link) : NULL;
    if (!symbols || !libdw.gelf_getshdr(symbols, &of_symbols))
        return;
    Elf_Data *relocations = libdw.elf_getdata(section, NULL),
             *targets = libdw.elf_getdata(symbols, NULL);
    GElf_Rela relocation;
    uint64_t first_slot = UINT64_MAX;
    int count = 0;
    for (; libdw.gelf_getrela(relocations, count, &relocation); count++)
        first_slot = MIN(first_slot, relocation.r_offset);

    uint64_t first_stub = find_stubs(elf, count);
    for (int i = 0; first_stub && libdw.gelf_getrela(relocations, i, &relocation); i++) {
        uint64_t index = (relocation.r_offset - first_slot) / sizeof(uint64_t);
        struct symbol stub = {first_stub + index * STUB_SIZE, STUB_SIZE, .is_stub = true};
        GElf_Sym target;
        if (libdw.gelf_getsym(targets, (int)GELF_R_SYM(relocation.r_info), &target))
            stub.name = libdw.elf_strptr(elf, of_symbols.sh_link, target.st_name);
        if (index < (uint64_t)count && stub.name && *stub.name)
            buffer_add(&table->symbols, &stub, sizeof(stub));
    }
}

static void add_sections(struct symbol_table *table, Elf *elf)
{
    GElf_Shdr header;
    sections_foreach (section, &header, elf)
        if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
            add_section(table, elf, section, header.sh_link);
}

void symbol_table_read_elf(struct symbol_table *table, Elf *elf, Elf *debug)
{
    add_sections(table, elf);
    if (debug)
        add_sections(table, debug);
    if (!section_exists(elf, ".symtab"))
        add_mini_debug_info(table, elf);
    if (!table->of_variables)
        add_stubs(table, elf);
    sort(table);
    drop_labels(table);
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
    if (table->session)
        libdw.dwfl_end(table->session);
    table->session = NULL;
}
