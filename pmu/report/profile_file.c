#include "pmu/report/profile_file.h"

#include <endian.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <math.h>
#include <stdlib.h>

#include "pmu/base/arena.h"
#include "pmu/base/parse.h"
#include "pmu/report/pprof.h"
#include "pmu/sample/sharing.h"
#include "pmu/sample/sources.h"
#include "profile.pb-c.h"

#define SIGNATURE "pmu_exporter "

enum label {
    PROCESS,
    THREAD,
    CGROUP,
    KUBERNETES,
    PID,
    SECOND,
    SECONDS,
    ERROR,
    KIND, /* This and the rest are of an access. */
    DATA,
    FIELD,
    SOURCE,
    MILLICYCLES,
    CPU_NODE,
    DATA_NODE,
    CACHE_LINE,
    OFFSET,
    TID,
    WRITTEN,
    LABELS
};

static const char *const labels[LABELS] = {
    "process",   "thread",     "cgroup", "kubernetes", "pid",    "second",      "seconds",
    "error",     "kind",       "data",   "field",      "source", "millicycles", "cpu_node",
    "data_node", "cache_line", "offset", "tid",        "written"};

static const char *const coverages[PMU_COVERAGE_KINDS] = {
    [PMU_RECORDED] = "recorded", [PMU_LOST] = "lost",           [PMU_THROTTLED] = "throttled",
    [PMU_RESTING] = "resting",   [PMU_UNWATCHED] = "unwatched", [PMU_BEGAN] = "began"};

/* That of equal samples, or of waits, which are measured. Most stacks need no label then. */
static double usual_variance(int event, const struct pmu_stack *stack)
{
    return event == PMU_OFF_CPU ? 0 : stack->weight * stack->weight / MAX(stack->samples, 1);
}

static size_t count_values(const struct pmu_profile *profile)
{
    return pmu_sample_sources[profile->event].has_unwound ? 4 : 2;
}

/* ---- Writing ---- */

/* The nodes are text, because a label can't be the number 0. */
struct node_texts {
    char of_cpu[8], of_data[8];
};

static void label_access(const struct pmu_profile *profile, struct pmu_access access,
                         struct node_texts *nodes, struct pmu_pprof_label out[LABELS])
{
    _Static_assert((int)LABELS <= PMU_PPROF_MAX_LABELS, "all fit");
    const struct pmu_location *data = pmu_dictionary_location(&profile->names, access.place.module);
    snprintf(nodes->of_cpu, sizeof(nodes->of_cpu), "%d", access.cpu_node - 1);
    snprintf(nodes->of_data, sizeof(nodes->of_data), "%d", access.data_node - 1);
    for (int label = KIND; label < LABELS; label++)
        out[label].key = labels[label];
    out[KIND].text = pmu_data_kind_names[pmu_data_kind_of(data)];
    out[DATA].text = data->module;
    out[FIELD].text = data->field;
    out[SOURCE].text =
        pmu_sample_sources[profile->event].has_latency ? pmu_source_name(access.source) : NULL;
    out[MILLICYCLES].number = llroundf(access.cycles * 1000);
    out[CPU_NODE].text = access.cpu_node ? nodes->of_cpu : NULL;
    out[DATA_NODE].text = access.data_node ? nodes->of_data : NULL;
    out[CACHE_LINE].number = (int64_t)access.line;
    out[OFFSET].number = access.offset;
    out[TID].number = access.tid;
    out[WRITTEN].number = access.is_written;
}

static bool add_stacks(struct pmu_pprof *pprof, const struct pmu_profile *profile,
                       const struct pmu_stacks *stacks)
{
    double scale = pmu_pprof_scale(profile->event);
    size_t at = stacks == &profile->unwound ? 2 : 0;
    pmu_stacks_foreach (stack, stacks) {
        const struct pmu_location *locations[PMU_MAX_DEPTH];
        for (size_t i = 0; i < stack->depth; i++)
            locations[i] =
                pmu_dictionary_location(&profile->names, pmu_stack_frames(stack)[i].module);
        char process[PMU_NAME_SIZE + 1] = "", thread[PMU_NAME_SIZE + 1] = "";
        memcpy(process, stack->process, PMU_NAME_SIZE);
        memcpy(thread, stack->thread, PMU_NAME_SIZE);
        double usual = usual_variance(profile->event, stack);
        bool is_usual = fabs(stack->variance - usual) <= usual / 10;
        struct pmu_cgroup cgroup = pmu_dictionary_cgroup(&profile->names, stack->cgroup);
        struct pmu_pprof_sample sample = {
            stack->depth, count_values(profile), locations,
            .labels = {
                {labels[PROCESS], process},
                {labels[THREAD], thread},
                {labels[CGROUP], cgroup.path},
                {labels[KUBERNETES], cgroup.in_cluster},
                {labels[PID], .number = stack->pid},
                {labels[SECOND], .number = stack->step * profile->step_seconds},
                {labels[SECONDS],
                 .number = stack->steps > 1 ? stack->steps * profile->step_seconds : 0},
                {labels[ERROR], .number = is_usual ? 0 : llround(sqrt(stack->variance) * scale)},
            }};
        struct node_texts nodes;
        if (stack->has_access)
            label_access(profile, pmu_stack_access(stack), &nodes, sample.labels);
        sample.values[at] = stack->samples;
        sample.values[at + 1] = llround(stack->weight * scale);
        if (!pmu_pprof_add_sample(pprof, &sample))
            return false;
    }
    return true;
}

static void add_comments(struct pmu_pprof *pprof, const struct pmu_profile *profile)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text, SIGNATURE "%d %s %" PRId64, PMU_FILE_FORMAT,
                  pmu_sampler_name(profile->event), profile->step_seconds);
    pmu_pprof_add_comment(pprof, buffer_text(&text));
    for (int kind = 0; kind < PMU_COVERAGE_KINDS; kind++) {
        double sum = 0;
        text.size = 0;
        buffer_puts(&text, coverages[kind]);
        array_foreach (coverage, profile->coverage, profile->n_steps) {
            buffer_printf(&text, " %.7g", coverage->of[kind]);
            sum += coverage->of[kind];
        }
        if (sum > 0)
            pmu_pprof_add_comment(pprof, buffer_text(&text));
    }
    if (text.failed)
        buffer_fail(&pprof->plain);
}

/* False if it was too large to be written whole. */
static bool encode(const struct pmu_profile *profile, struct buffer *out)
{
    struct pmu_pprof pprof;
    pmu_pprof_begin(&pprof, profile->event, true, count_values(profile) == 4,
                    profile->range.from * NS_PER_SECOND,
                    pmu_range_seconds(profile->range) * NS_PER_SECOND);
    add_comments(&pprof, profile);
    bool is_whole = add_stacks(&pprof, profile, &profile->stacks) &&
                    add_stacks(&pprof, profile, &profile->unwound);
    out->size = 0;
    pmu_pprof_end(&pprof, out);
    return is_whole;
}

void pmu_profile_encode(struct pmu_profile *profile, size_t size, struct pmu_sample_counts *counts,
                        struct buffer *out)
{
    for (;;) {
        bool is_whole = encode(profile, out);
        size_t stacks = profile->stacks.size, unwound = profile->unwound.size;
        if (out->failed || (is_whole && out->size <= size) ||
            MAX(stacks, unwound) <= sizeof(struct pmu_whole_stack))
            return;
        /* Names go more slowly than stacks do. */
        double kept = 0.85 * MIN((double)size / (double)out->size, 1);
        if (!pmu_profile_thin(profile, (size_t)(kept * (double)stacks),
                              (size_t)(kept * (double)unwound), counts))
            buffer_fail(out);
    }
}

/* ---- Reading ---- */

enum {
    MAX_PLAIN_BYTES = 2 * PMU_PPROF_MAX_BYTES, /* The sample that fills it can have many names. */
    MAX_UNPACKED_BYTES = 64 << 20,
    MAX_SAMPLE_BYTES = 32 << 10,
    MAX_STRING_BYTES = 64 << 10,
    MAX_STACK_BYTES = 16 << 20,
    MAX_SECONDS = 86400,
};

struct reader {
    struct pmu_profile *profile;
    int max_depth;
    struct arena arena;
    size_t room; /* What may yet be allocated. */
    const Pprof__Profile *file;
    bool is_damaged;

    /* By index or by id. */
    struct string {
        const char *text, *kept; /* The second is in the profile's names. */
        int label;
    } * strings;
    const char **notes;
    uint32_t *locations;
};

/* The file says how much is allocated, so that has a limit. */
static void *allocate(void *context, size_t size)
{
    struct reader *reader = context;
    if (size + 16 > reader->room)
        return NULL;
    reader->room -= size + 16;
    return arena_alloc(&reader->arena, 1, size);
}

struct scratch {
    size_t used;
    _Alignas(max_align_t) char bytes[MAX_SAMPLE_BYTES];
};

static void *allocate_scratch(void *context, size_t size)
{
    struct scratch *scratch = context;
    if (size > sizeof(scratch->bytes) - scratch->used)
        return NULL;
    void *memory = scratch->bytes + scratch->used;
    scratch->used += roundup(size, _Alignof(max_align_t));
    return memory;
}

static void leave(void *context, void *memory)
{
    (void)context, (void)memory;
}

static bool require(struct reader *reader, bool holds)
{
    reader->is_damaged |= !holds;
    return holds;
}

static struct string *string_at(struct reader *reader, uint64_t index)
{
    return &reader->strings[require(reader, index < reader->file->n_string_table) ? index : 0];
}

static const char *keep_string(struct reader *reader, uint64_t index)
{
    struct string *string = string_at(reader, index);
    if (!string->kept)
        string->kept = pmu_dictionary_add_text(&reader->profile->names, string->text);
    require(reader, string->kept || !*string->text);
    return string->kept;
}

static char *copy_text(struct reader *reader, const void *text, size_t size)
{
    char *copy = size <= MAX_STRING_BYTES ? allocate(reader, size + 1) : NULL;
    return require(reader, copy) && size ? memcpy(copy, text, size) : copy;
}

static bool read_strings(struct reader *reader)
{
    const Pprof__Profile *file = reader->file;
    reader->strings = allocate(reader, file->n_string_table * sizeof(*reader->strings));
    reader->notes = allocate(reader, (file->n_mapping + 1) * sizeof(*reader->notes));
    reader->locations = allocate(reader, (file->n_location + 1) * sizeof(*reader->locations));
    if (!file->n_string_table || !reader->strings || !reader->notes || !reader->locations)
        return false;
    for (size_t i = 0; i < file->n_string_table; i++) {
        char *text = copy_text(reader, file->string_table[i].data, file->string_table[i].len);
        if (!text)
            return false;
        percent_decode(text);
        reader->strings[i] = (struct string){text, .label = parse_choice(text, labels, LABELS)};
    }
    return true;
}

/* A copy, to be cut into words. NULL if there is none. */
static char *comment_at(struct reader *reader, size_t index)
{
    if (index >= reader->file->n_comment)
        return NULL;
    const char *text = string_at(reader, reader->file->comment[index])->text;
    return copy_text(reader, text, strlen(text));
}

static const char *take_word(char **rest)
{
    return *rest ? strsep(rest, " ") : "";
}

static uint64_t take_number(struct reader *reader, char **rest, uint64_t most)
{
    uint64_t number = 0;
    require(reader, parse_unsigned(take_word(rest), most, &number));
    return number;
}

static int read_header(struct reader *reader, struct error *err)
{
    const Pprof__Profile *file = reader->file;
    char *rest = comment_at(reader, 0);
    if (!rest || !starts_with(rest, SIGNATURE))
        return error_set(err, EBADMSG, NULL, "it is a profile that the exporter didn't store");
    rest += strlen(SIGNATURE);
    uint64_t format = take_number(reader, &rest, UINT32_MAX);
    if (format > PMU_FILE_FORMAT)
        return error_set(err, ENOTSUP, "a later release reads it",
                         "it has format %" PRIu64 ", and this release knows %d", format,
                         PMU_FILE_FORMAT);
    const char *name = take_word(&rest);
    int event = 0;
    while (event < PMU_SAMPLERS && strcmp(name, pmu_sampler_name(event)) != 0)
        event++;
    int64_t step = (int64_t)take_number(reader, &rest, MAX_SECONDS);
    int64_t from = file->time_nanos / NS_PER_SECOND, seconds = file->duration_nanos / NS_PER_SECOND;
    if (!require(reader, event < PMU_SAMPLERS && step > 0 && seconds > 0 && seconds % step == 0 &&
                             seconds / step <= PMU_MAX_STEPS))
        return 0;
    return pmu_profile_init(reader->profile, event, (struct pmu_range){from, from + seconds}, step,
                            MAX_STACK_BYTES)
               ? 0
               : error_no_memory(err);
}

/* Those that it doesn't know are left to later releases. */
static void read_comment(struct reader *reader, char *rest)
{
    struct pmu_profile *profile = reader->profile;
    const char *word = take_word(&rest);
    int kind = parse_choice(word, coverages, PMU_COVERAGE_KINDS);
    for (int step = 0; kind >= 0 && step < profile->n_steps; step++) {
        const char *number = take_word(&rest);
        char *end;
        double amount = profile->coverage[step].of[kind] = strtod(number, &end);
        require(reader, end > number && !*end && amount >= 0 && amount < 0x1p53);
    }
    if (strcmp(word, "note") == 0) {
        uint64_t mapping = take_number(reader, &rest, reader->file->n_mapping);
        reader->notes[mapping] = pmu_dictionary_add_text(&profile->names, rest);
    }
}

/* Each table has its ids in order, from 1. */
#define FIND(reader, table, wanted)                                                                \
    (require(reader, (wanted)-1 < (reader)->file->n_##table &&                                     \
                         (reader)->file->table[(wanted)-1]->id == (wanted))                        \
         ? (reader)->file->table[(wanted)-1]                                                       \
         : NULL)

static void read_line(struct reader *reader, const Pprof__Line *line, struct pmu_location *level)
{
    const Pprof__Function *function = FIND(reader, function, line->function_id);
    if (!function)
        return;
    level->function = keep_string(reader, function->name);
    level->file = keep_string(reader, function->filename);
    level->line = (unsigned)line->line;
    level->start_line = (unsigned)function->start_line;
}

static uint32_t read_location(struct reader *reader, uint64_t id)
{
    const Pprof__Location *message = FIND(reader, location, id);
    if (message && reader->locations[id])
        return reader->locations[id];
    const Pprof__Mapping *mapping = message ? FIND(reader, mapping, message->mapping_id) : NULL;
    if (!mapping || !require(reader, message->n_line <= PMU_PPROF_MAX_LINES))
        return 0;
    struct pmu_dictionary *names = &reader->profile->names;
    struct pmu_location location = {keep_string(reader, mapping->filename)};
    for (size_t i = message->n_line; i-- > 0;) {
        read_line(reader, message->line[i], &location);
        if (i > 0)
            location.inlined_into = pmu_dictionary_add_location(names, &location);
    }
    if (!location.module)
        return 0;
    location.in_kernel = strcmp(location.module, "[kernel]") == 0;
    location.has_address =
        location.in_kernel ? !!location.function : pmu_module_has_addresses(location.module);
    location.address = location.has_address ? message->address : 0;
    if (location.has_address && !location.in_kernel)
        location.offset = message->address - mapping->memory_start + mapping->file_offset;
    location.build_id = keep_string(reader, mapping->build_id);
    location.note = reader->notes[mapping->id];
    return reader->locations[id] = pmu_dictionary_add_location(names, &location)->id;
}

static void read_label(struct reader *reader, const Pprof__Label *label, struct pmu_stack *stack)
{
    const struct pmu_profile *profile = reader->profile;
    int key = string_at(reader, label->key)->label;
    const char *text = string_at(reader, label->str)->text;
    if (key == PROCESS || key == THREAD) {
        char *name = key == PROCESS ? stack->process : stack->thread;
        memcpy(memset(name, 0, PMU_NAME_SIZE), text, strnlen(text, PMU_NAME_SIZE - 1));
    } else if (key == CGROUP) {
        stack->cgroup = pmu_text_id(keep_string(reader, label->str));
    } else if (key == KUBERNETES) { /* It follows the path. */
        struct pmu_dictionary *names = &reader->profile->names;
        struct pmu_cgroup cgroup = pmu_dictionary_cgroup(names, stack->cgroup);
        if (!cgroup.in_cluster)
            pmu_dictionary_add_cgroup(names, (struct pmu_cgroup){cgroup.path, text});
    } else if (key == PID) {
        stack->pid = (uint32_t)label->num;
    } else if (key == SECOND || key == SECONDS) {
        require(reader, label->num >= 0 && label->num <= pmu_range_seconds(profile->range));
        *(key == SECOND ? &stack->step : &stack->steps) = label->num / profile->step_seconds;
    } else if (key == ERROR) {
        stack->variance = pow((double)label->num / pmu_pprof_scale(profile->event), 2);
    }
}

static uint16_t read_node(struct reader *reader, const char *text)
{
    uint64_t node = 0;
    require(reader, parse_unsigned(text, UINT16_MAX - 1, &node));
    return node + 1;
}

/* A kind or a source of a later release passes for an unknown one. */
static struct pmu_access read_access(struct reader *reader, const Pprof__Sample *sample)
{
    struct pmu_access access = {0};
    struct pmu_location data = {.data_kind = PMU_DATA_UNKNOWN};
    array_foreach (each, sample->label, sample->n_label) {
        const Pprof__Label *label = *each;
        const char *text = string_at(reader, label->str)->text;
        int key = string_at(reader, label->key)->label, choice;
        if (key == KIND && (choice = parse_choice(text, pmu_data_kind_names, PMU_DATA_KINDS)) > 0)
            data.data_kind = choice;
        else if (key == DATA || key == FIELD)
            *(key == DATA ? &data.module : &data.field) = keep_string(reader, label->str);
        else if (key == SOURCE)
            access.source = (choice = parse_choice(text, pmu_source_names, PMU_SOURCES)) < 0
                                ? SOURCE_OTHER
                                : choice;
        else if (key == MILLICYCLES && require(reader, label->num >= 0))
            access.cycles = (float)label->num / 1000;
        else if (key == CPU_NODE || key == DATA_NODE)
            *(key == CPU_NODE ? &access.cpu_node : &access.data_node) = read_node(reader, text);
        else if (key == CACHE_LINE)
            access.line = label->num;
        else if (key == OFFSET && require(reader, (uint64_t)label->num < PMU_CACHE_LINE_BYTES))
            access.offset = label->num;
        else if (key == TID)
            access.tid = (uint32_t)label->num;
        else if (key == WRITTEN)
            access.is_written = label->num;
    }
    access.place.module = pmu_dictionary_add_location(&reader->profile->names, &data)->id;
    return access;
}

/* Returns 1 to go on, 0 where the rest isn't wanted, or -ENOMEM. */
static int read_sample(struct reader *reader, ProtobufCBinaryData bytes)
{
    struct pmu_profile *profile = reader->profile;
    struct scratch scratch;
    scratch.used = 0;
    const Pprof__Sample *sample = pprof__sample__unpack(
        &(ProtobufCAllocator){allocate_scratch, leave, &scratch}, bytes.len, bytes.data);
    if (!require(reader, sample && sample->n_value == count_values(profile) &&
                             sample->n_location_id && sample->n_location_id <= PMU_MAX_DEPTH))
        return 0;
    bool is_unwound = sample->n_value == 4 && (sample->value[2] || sample->value[3]);
    if (is_unwound && reader->max_depth <= 1)
        return 0;
    const int64_t *values = sample->value + (is_unwound ? 2 : 0);
    struct pmu_whole_stack whole;
    struct pmu_stack *stack = &whole.stack;
    *stack = (struct pmu_stack){(double)values[1] / pmu_pprof_scale(profile->event),
                                (uint32_t)values[0], .steps = 1};
    stack->variance = usual_variance(profile->event, stack);
    stack->depth = MIN(sample->n_location_id, (size_t)reader->max_depth);
    array_foreach (label, sample->label, sample->n_label)
        read_label(reader, *label, stack);
    for (size_t i = 0; i < stack->depth; i++)
        whole.frames[i] = (struct pmu_frame){read_location(reader, sample->location_id[i])};
    if (pmu_sample_sources[profile->event].has_data)
        pmu_stack_set_access(stack, read_access(reader, sample));
    if (!require(reader, values[0] >= 0 && values[0] <= UINT32_MAX && values[1] >= 0 &&
                             stack->steps && stack->step + stack->steps <= profile->n_steps))
        return 0;
    struct pmu_stacks *stacks = is_unwound ? &profile->unwound : &profile->stacks;
    return pmu_stacks_add(stacks, stack, profile->limit, NULL) ? 1 : -ENOMEM;
}

/* A gzip file ends in the size of its contents. */
static const Pprof__Profile *unpack(struct reader *reader, const uint8_t *bytes, size_t size)
{
    uint32_t plain_size = 0;
    if (size > sizeof(plain_size))
        memcpy(&plain_size, bytes + size - sizeof(plain_size), sizeof(plain_size));
    plain_size = le32toh(plain_size);
    if (!plain_size || plain_size > MAX_PLAIN_BYTES)
        return NULL;
    uint8_t *plain = malloc(plain_size);
    struct libdeflate_decompressor *gunzip = libdeflate_alloc_decompressor();
    const Pprof__Profile *file = NULL;
    reader->arena.failed = !plain || !gunzip;
    if (plain && gunzip &&
        libdeflate_gzip_decompress(gunzip, bytes, size, plain, plain_size, NULL) ==
            LIBDEFLATE_SUCCESS)
        file = pprof__profile__unpack(&(ProtobufCAllocator){allocate, leave, reader}, plain_size,
                                      plain);
    libdeflate_free_decompressor(gunzip);
    free(plain);
    return file;
}

int pmu_profile_decode(struct pmu_profile *profile, const void *bytes, size_t size, int max_depth,
                       struct error *err)
{
    *profile = (struct pmu_profile){0};
    struct reader reader = {profile, max_depth, .room = MAX_UNPACKED_BYTES};
    const Pprof__Profile *file = reader.file = unpack(&reader, bytes, size);
    int rc = require(&reader, file && read_strings(&reader)) ? read_header(&reader, err) : 0;
    for (size_t i = 1; !rc && !reader.is_damaged && i < file->n_comment; i++)
        read_comment(&reader, comment_at(&reader, i));
    int more = !rc;
    for (size_t i = 0; more > 0 && !reader.is_damaged && i < file->n_sample; i++)
        more = read_sample(&reader, file->sample[i]);
    if (more < 0 || reader.arena.failed)
        rc = error_no_memory(err);
    else if (!rc && reader.is_damaged)
        rc = error_set(err, EBADMSG, NULL, "it is damaged, or no gzipped profile");
    arena_free(&reader.arena);
    return rc;
}
