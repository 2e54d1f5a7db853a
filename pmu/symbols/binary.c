#include "pmu/symbols/binary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "pmu/symbols/sections.h"

enum { MAX_BUILD_ID = 64 };

struct build_id {
    const void *bytes;
    ssize_t size; /* Not positive if there is none. */
};

bool binary_open(struct binary *binary, int fd)
{
    if (!elf_file_open(&binary->main, fd))
        return false;
    go_table_open(&binary->go, binary->main.elf);
    return true;
}

bool binary_open_vdso(struct binary *binary)
{
    return elf_file_open_vdso(&binary->main);
}

static void forget_source(struct binary *binary)
{
    source_lines_free(&binary->lines);
    fields_free(&binary->fields);
    dwarf_file_close(&binary->shared_source);
    dwarf_file_close(&binary->debug_frame);
    binary->has_debug_frame = false;
    elf_file_close(&binary->shared);
}

static void forget_symbols(struct binary *binary)
{
    symbol_table_free(&binary->symbols);
    symbol_table_free(&binary->variables);
    binary->has_symbols = binary->variables.of_variables = false;
}

void binary_close(struct binary *binary)
{
    forget_source(binary);
    if (binary->eh_frame)
        libdw.dwarf_cfi_end(binary->eh_frame);
    forget_symbols(binary);
    elf_file_close(&binary->debug);
    elf_file_close(&binary->main);
}

static bool has_changed(const struct elf_file *file)
{
    struct stat now;
    return file->elf && fstat(file->fd, &now) == 0 &&
           (now.st_size != file->opened.st_size ||
            memcmp(&now.st_mtim, &file->opened.st_mtim, sizeof(now.st_mtim)) != 0);
}

bool binary_has_changed(const struct binary *binary)
{
    return has_changed(&binary->main) || has_changed(&binary->debug) ||
           has_changed(&binary->shared);
}

static struct build_id build_id_of(Elf *elf)
{
    struct build_id id = {0};
    id.size = libdw.dwelf_elf_gnu_build_id(elf, &id.bytes);
    return id;
}

static bool has_build_id(Elf *elf, struct build_id wanted)
{
    struct build_id id = build_id_of(elf);
    return id.size > 0 && id.size == wanted.size && memcmp(id.bytes, wanted.bytes, id.size) == 0;
}

static void add_build_id(struct buffer *reply, struct build_id id)
{
    for (ssize_t i = 0; i < MIN(id.size, MAX_BUILD_ID); i++)
        buffer_printf(reply, "%02x", ((const uint8_t *)id.bytes)[i]);
    buffer_add(reply, "", 1);
}

void binary_add_build_id(const struct binary *binary, struct buffer *reply)
{
    add_build_id(reply, build_id_of(binary->main.elf));
}

static void describe_wanted_file(struct buffer *reply, struct build_id id, const char *name)
{
    add_build_id(reply, id);
    buffer_printf(reply, "%.*s%c", HELPER_MAX_NAME, name ?: "", '\0');
}

void binary_describe_debug_file(const struct binary *binary, struct buffer *reply)
{
    Elf *elf = binary->main.elf;
    GElf_Word checksum;
    if (!binary->debug.elf && !section_exists(elf, ".debug_info"))
        describe_wanted_file(reply, build_id_of(elf),
                             libdw.dwelf_elf_gnu_debuglink(elf, &checksum));
}

/* A debug link may have the program's own name, and so lead to the program itself. */
static bool tells_more(Elf *debug, Elf *main)
{
    return section_exists(debug, ".debug_info") ||
           (section_exists(debug, ".symtab") && !section_exists(main, ".symtab"));
}

static bool belongs_to(Elf *debug, Elf *main)
{
    struct build_id id = build_id_of(main);
    if (id.size > 0)
        return has_build_id(debug, id);
    size_t size;
    GElf_Word checksum;
    const uint8_t *bytes = (const uint8_t *)libdw.elf_rawfile(debug, &size);
    return bytes && libdw.dwelf_elf_gnu_debuglink(main, &checksum) &&
           libdw.crc32_z(0, bytes, size) == checksum;
}

bool binary_attach_debug_file(struct binary *binary, int fd)
{
    struct elf_file file;
    bool is_useful =
        elf_file_open(&file, fd) && !binary->debug.elf && tells_more(file.elf, binary->main.elf);
    if (!is_useful || !belongs_to(file.elf, binary->main.elf)) {
        binary->saw_other_build |= is_useful;
        elf_file_close(&file);
        return false;
    }
    forget_source(binary);
    binary->debug = file;
    forget_symbols(binary);
    return true;
}

static struct build_id wanted_shared_file(const struct binary *binary, const char **path)
{
    struct build_id id = {0};
    *path = NULL;
    if (binary->lines.file.dwarf && !binary->shared.elf)
        id.size = libdw.dwelf_dwarf_gnu_debugaltlink(binary->lines.file.dwarf, path, &id.bytes);
    return id;
}

bool binary_shares_source(const struct binary *binary)
{
    return section_exists(binary->debug.elf ?: binary->main.elf, ".gnu_debugaltlink");
}

void binary_read_source(struct binary *binary, struct buffer *reply)
{
    if (binary->lines.file.dwarf)
        return;
    const struct elf_file *file = binary->debug.elf ? &binary->debug : &binary->main;
    dwarf_file_close(&binary->lines.file);
    dwarf_file_open(&binary->lines.file, file, DWARF_FOR_SOURCE_IN_PARTS);
    const char *path;
    struct build_id id = wanted_shared_file(binary, &path);
    describe_wanted_file(reply, id, path);
}

bool binary_attach_shared_file(struct binary *binary, int fd)
{
    const char *path;
    struct elf_file file;
    if (!elf_file_open(&file, fd) || !has_build_id(file.elf, wanted_shared_file(binary, &path))) {
        elf_file_close(&file);
        return false;
    }
    binary->shared = file;
    dwarf_file_open(&binary->shared_source, &binary->shared, DWARF_FOR_SOURCE);
    libdw.dwarf_setalt(binary->lines.file.dwarf, binary->shared_source.dwarf);
    return true;
}

bool binary_attach_split_file(struct binary *binary, int fd)
{
    return source_lines_attach_split_file(&binary->lines, fd);
}

static bool find_segment(Elf *elf, uint64_t place, bool is_address, GElf_Phdr *segment)
{
    size_t count = 0;
    libdw.elf_getphdrnum(elf, &count);
    for (size_t i = 0; i < count && libdw.gelf_getphdr(elf, (int)i, segment); i++)
        if (segment->p_type == PT_LOAD &&
            place - (is_address ? segment->p_vaddr : segment->p_offset) < segment->p_filesz)
            return true;
    return false;
}

bool binary_to_address(const struct binary *binary, uint64_t *offset)
{
    GElf_Phdr segment;
    if (!find_segment(binary->main.elf, *offset, false, &segment))
        return false;
    *offset += segment.p_vaddr - segment.p_offset;
    return true;
}

bool binary_read_code(const struct binary *binary, uint64_t address, void *code, size_t size)
{
    GElf_Phdr segment;
    size_t file_size;
    const char *file = libdw.elf_rawfile(binary->main.elf, &file_size);
    if (!file || !find_segment(binary->main.elf, address, true, &segment))
        return false;
    uint64_t offset = address - segment.p_vaddr + segment.p_offset;
    if (offset > file_size || size > file_size - offset)
        return false;
    memcpy(code, file + offset, size);
    return true;
}

static Dwarf_Frame *rules_at(Dwarf_CFI *table, uint64_t address)
{
    Dwarf_Frame *rules;
    return table && libdw.dwarf_cfi_addrframe(table, address, &rules) == 0 ? rules : NULL;
}

Dwarf_Frame *binary_find_rules(struct binary *binary, uint64_t address)
{
    if (!binary->has_eh_frame)
        binary->eh_frame = libdw.dwarf_getcfi_elf(binary->main.elf);
    binary->has_eh_frame = true;
    Dwarf_Frame *rules = rules_at(binary->eh_frame, address);
    if (rules)
        return rules;
    if (!binary->has_debug_frame) {
        bool is_apart = binary->debug.elf && !section_exists(binary->main.elf, ".debug_frame");
        const struct elf_file *file = is_apart ? &binary->debug : &binary->main;
        dwarf_file_open(&binary->debug_frame, file, DWARF_FOR_FRAMES);
    }
    binary->has_debug_frame = true;
    return rules_at(libdw.dwarf_getcfi(binary->debug_frame.dwarf), address);
}

static bool has_rules(struct binary *binary, uint64_t address)
{
    Dwarf_Frame *rules = binary_find_rules(binary, address);
    bool has_some = rules;
    free(rules);
    return has_some;
}

static const struct symbol *find_symbol(struct binary *binary, uint64_t address)
{
    if (!binary->has_symbols)
        symbol_table_read_elf(&binary->symbols, binary->main.elf, binary->debug.elf);
    binary->has_symbols = true;
    const struct symbol *symbol = symbol_table_find(&binary->symbols, address);
    /* An object may have been stripped before it was linked. Compilers give each function rules for
     * unwinding from its start, so where those begin, another function has. */
    if (symbol && symbol->is_unsized && has_rules(binary, address) &&
        !has_rules(binary, symbol->start))
        return NULL;
    return symbol;
}

void binary_describe_split_file(struct binary *binary, uint64_t offset, struct buffer *reply)
{
    const char *folder = "", *name = "";
    if (binary_to_address(binary, &offset))
        source_lines_want_split_file(&binary->lines, offset, &folder, &name);
    buffer_printf(reply, "%.*s%c%.*s%c", PATH_MAX, name, '\0', PATH_MAX, folder, '\0');
}

bool binary_needs_split_file(struct binary *binary, uint64_t offset)
{
    return binary_to_address(binary, &offset) &&
           source_lines_needs_split_file(&binary->lines, offset);
}

void binary_close_split_file(struct binary *binary)
{
    source_lines_close_split_file(&binary->lines);
}

void binary_look_up(struct binary *binary, uint64_t offset, bool lines, struct buffer *reply)
{
    struct pmu_source_line levels[HELPER_MAX_LEVELS] = {{"", ""}};
    const struct symbol *symbol = NULL;
    uint64_t address = offset;
    size_t n_levels = 0;
    if (binary_to_address(binary, &address)) {
        symbol = find_symbol(binary, address);
        if (lines)
            n_levels = source_lines_find(&binary->lines, address, levels);
        struct pmu_source_line in_go;
        if (go_table_find(&binary->go, address, &in_go)) {
            if (!n_levels)
                levels[n_levels++] = in_go;
            levels[0].start_line = levels[0].start_line ?: in_go.start_line;
        }
    }
    if (!lines)
        levels[0] = (struct pmu_source_line){levels[0].function, ""};
    if (symbol) { /* So a function has one name in every view. */
        levels[0].function = symbol->name;
        n_levels = MAX(n_levels, 1);
    }
    buffer_printf(reply, "%" PRIu64 "%c%zu%c", address, '\0', n_levels, '\0');
    for (const struct pmu_source_line *level = levels; level < levels + n_levels; level++) {
        add_demangled_field(reply, level->function, symbol && symbol->is_stub ? "@plt" : "");
        buffer_printf(reply, "%.*s%c%u%c%u%c", HELPER_MAX_NAME, level->file, '\0', level->line,
                      '\0', level->start_line, '\0');
    }
}

/* Turns an offset as HELPER_FIND_VARIABLES has it into an address. False if no segment holds it. */
static bool to_data_address(Elf *elf, uint64_t *offset)
{
    GElf_Phdr segment = {0};
    size_t count = 0, i = 0;
    libdw.elf_getphdrnum(elf, &count);
    while (i < count && libdw.gelf_getphdr(elf, (int)i, &segment) &&
           (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)))
        i++;
    *offset += segment.p_vaddr - segment.p_offset;
    for (i = 0; i < count && libdw.gelf_getphdr(elf, (int)i, &segment); i++)
        if (segment.p_type == PT_LOAD && *offset - segment.p_vaddr < segment.p_memsz)
            return true;
    return false;
}

void binary_look_up_variable(struct binary *binary, uint64_t offset, int64_t deadline_ns,
                             struct buffer *reply)
{
    /* A larger variable is probably an array, and would fall into too many parts. */
    enum { LARGEST_WITH_OFFSETS = 256 };
    uint64_t address = offset;
    bool is_within = to_data_address(binary->main.elf, &address);
    buffer_printf(reply, "0%c%d%c", '\0', is_within, '\0');
    if (!is_within)
        return;
    if (!binary->variables.of_variables) {
        binary->variables.of_variables = true;
        symbol_table_read_elf(&binary->variables, binary->main.elf, binary->debug.elf);
    }
    const struct symbol *symbol = symbol_table_find(&binary->variables, address);
    AUTO(buffer_free) struct buffer field = {0};
    if (symbol) {
        uint64_t within = address - symbol->start;
        fields_find(&binary->fields, &binary->lines, symbol->start, within, deadline_ns, &field);
        if (!field.size && within && symbol->size <= LARGEST_WITH_OFFSETS)
            buffer_printf(&field, "+%" PRIu64, within);
    }
    add_demangled_field(reply, symbol ? symbol->name : "", "");
    add_name_field(reply, buffer_text(&field));
    buffer_add(reply, "\0", 2); /* No lines. */
}
