/* The grammar of the v0 mangling is that of Rust's RFC 2603. No shared library that systems have
 * by default decodes it. */
#include "pmu/symbols/rust_names.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

/* Back references let a short symbol stand for an endless name. */
enum { MAX_DEPTH = 200, MAX_STEPS = 20000, MAX_OUTPUT = 64 << 10 };

struct parser {
    const char *start, *at, *end;
    struct buffer *out;
    size_t out_limit;
    int depth, steps;
    bool is_silent, failed;
};

struct identifier {
    const char *text;
    size_t length;
};

static void put_bytes(struct parser *parser, const char *text, size_t length)
{
    if (parser->out->size + length > parser->out_limit)
        parser->failed = true;
    if (!parser->failed && !parser->is_silent)
        buffer_add(parser->out, text, length);
}

static void put(struct parser *parser, const char *text)
{
    put_bytes(parser, text, strlen(text));
}

static void put_number(struct parser *parser, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRIu64, number);
    put(parser, text);
}

/* Returns NUL after a failure. */
static char next(struct parser *parser)
{
    if (parser->at == parser->end)
        parser->failed = true;
    return parser->failed ? '\0' : *parser->at++;
}

static bool eat(struct parser *parser, char wanted)
{
    if (parser->failed || *parser->at != wanted)
        return false;
    parser->at++;
    return true;
}

static bool list_goes_on(struct parser *parser)
{
    return !parser->failed && !eat(parser, 'E');
}

/* A length in decimal, then that many bytes. In v0, an underscore may come between them. */
static struct identifier take_counted(struct parser *parser, bool is_v0)
{
    size_t length = 0, left = parser->end - parser->at;
    parser->failed |= !isdigit((unsigned char)*parser->at);
    if (!eat(parser, '0'))
        while (isdigit((unsigned char)*parser->at) && length <= left)
            length = length * 10 + (*parser->at++ - '0');
    if (is_v0)
        eat(parser, '_');
    if (length > (size_t)(parser->end - parser->at))
        parser->failed = true;
    struct identifier name = {parser->at, parser->failed ? 0 : length};
    parser->at += name.length;
    return name;
}

static uint64_t take_base_62(struct parser *parser)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (eat(parser, '_'))
        return 0;
    uint64_t number = 0;
    while (!parser->failed && !eat(parser, '_')) {
        const char *digit = strchr(digits, next(parser));
        if (digit)
            number = number * 62 + (digit - digits);
        else
            parser->failed = true;
    }
    return number + 1;
}

/* A disambiguator, lifetime or binder. Returns 0 if there is none. */
static uint64_t take_tagged(struct parser *parser, char tag)
{
    return eat(parser, tag) ? take_base_62(parser) + 1 : 0;
}

/* A name that isn't ASCII stays in Punycode. */
static struct identifier take_name(struct parser *parser)
{
    eat(parser, 'u');
    return take_counted(parser, true);
}

static void put_name(struct parser *parser, struct identifier name)
{
    put_bytes(parser, name.text, name.length);
}

/* Each of these returns whether it left a list of generic arguments open. */
typedef bool production(struct parser *parser);
static production value_path, type_path, open_path, type, constant;

/* Parses with that production, here or where a back reference points. */
static bool parse(struct parser *parser, production *rule)
{
    if (++parser->steps > MAX_STEPS || parser->depth == MAX_DEPTH)
        parser->failed = true;
    if (parser->failed)
        return false;
    parser->depth++;
    bool is_open = false;
    if (eat(parser, 'B')) {
        uint64_t target = take_base_62(parser);
        const char *resume = parser->at;
        parser->failed |= target >= (uint64_t)(resume - parser->start);
        if (!parser->failed) {
            parser->at = parser->start + target;
            is_open = parse(parser, rule);
            parser->at = resume;
        }
    } else {
        is_open = rule(parser);
    }
    parser->depth--;
    return is_open;
}

static void nested_path(struct parser *parser, production *parent)
{
    char space = next(parser);
    parse(parser, parent);
    uint64_t number = take_tagged(parser, 's');
    struct identifier name = take_name(parser);
    if (islower((unsigned char)space)) {
        put(parser, name.length ? "::" : "");
        put_name(parser, name);
        return;
    }
    put(parser, "::{");
    if (space == 'C' || space == 'S')
        put(parser, space == 'C' ? "closure" : "shim");
    else
        put_bytes(parser, &space, 1);
    put(parser, name.length ? ":" : "");
    put_name(parser, name);
    put(parser, "#");
    put_number(parser, number);
    put(parser, "}");
}

static void impl_path(struct parser *parser, char tag)
{
    if (tag != 'Y') { /* The module that has the impl block. */
        bool was_silent = parser->is_silent;
        parser->is_silent = true;
        take_tagged(parser, 's');
        parse(parser, type_path);
        parser->is_silent = was_silent;
    }
    put(parser, "<");
    parse(parser, type);
    if (tag != 'M') {
        put(parser, " as ");
        parse(parser, type_path);
    }
    put(parser, ">");
}

static void generic_arguments(struct parser *parser)
{
    for (int i = 0; list_goes_on(parser); i++) {
        put(parser, i ? ", " : "");
        if (take_tagged(parser, 'L'))
            put(parser, "'_");
        else
            parse(parser, eat(parser, 'K') ? constant : type);
    }
}

/* Leaves the last list of generic arguments open. */
static bool path(struct parser *parser, production *parent)
{
    char tag = next(parser);
    if (tag == 'C') {
        take_tagged(parser, 's');
        put_name(parser, take_name(parser));
    } else if (tag == 'N') {
        nested_path(parser, parent);
    } else if (tag == 'M' || tag == 'X' || tag == 'Y') {
        impl_path(parser, tag);
    } else if (tag == 'I') {
        parse(parser, parent);
        put(parser, parent == value_path ? "::<" : "<");
        generic_arguments(parser);
    } else {
        parser->failed = true;
    }
    return tag == 'I';
}

static bool open_path(struct parser *parser)
{
    return path(parser, type_path);
}

static bool value_path(struct parser *parser)
{
    put(parser, path(parser, value_path) ? ">" : "");
    return false;
}

static bool type_path(struct parser *parser)
{
    put(parser, open_path(parser) ? ">" : "");
    return false;
}

/* Integers, bool and char, which are all that stable Rust allows. */
static bool constant(struct parser *parser)
{
    char kind = next(parser);
    if (kind == 'p') {
        put(parser, "_");
        return false;
    }
    put(parser, eat(parser, 'n') ? "-" : "");
    struct identifier digits = {parser->at, strspn(parser->at, "0123456789abcdef")};
    parser->at += digits.length;
    parser->failed |= !strchr("abchijlmnostxy", kind) || !eat(parser, '_');
    uint64_t value = strtoull(digits.text, NULL, 16);
    if (kind == 'b') {
        put(parser, value ? "true" : "false");
    } else if (digits.length <= 16) {
        put_number(parser, value);
    } else {
        put(parser, "0x");
        put_name(parser, digits);
    }
    return false;
}

static int type_list(struct parser *parser)
{
    int count = 0;
    while (list_goes_on(parser)) {
        put(parser, count++ ? ", " : "");
        parse(parser, type);
    }
    return count;
}

static void function_type(struct parser *parser)
{
    take_tagged(parser, 'G');
    put(parser, eat(parser, 'U') ? "unsafe " : "");
    if (eat(parser, 'K')) {
        put(parser, "extern \"");
        put_name(parser, eat(parser, 'C') ? (struct identifier){"C", 1} : take_name(parser));
        put(parser, "\" ");
    }
    put(parser, "fn(");
    type_list(parser);
    put(parser, ")");
    if (!eat(parser, 'u')) {
        put(parser, " -> ");
        parse(parser, type);
    }
}

static void dynamic_type(struct parser *parser)
{
    take_tagged(parser, 'G');
    for (int i = 0; list_goes_on(parser); i++) {
        put(parser, i ? " + " : "dyn ");
        bool is_open = parse(parser, open_path);
        for (; eat(parser, 'p'); is_open = true) {
            put(parser, is_open ? ", " : "<");
            put_name(parser, take_name(parser));
            put(parser, " = ");
            parse(parser, type);
        }
        put(parser, is_open ? ">" : "");
    }
    take_tagged(parser, 'L');
}

static bool type(struct parser *parser)
{
    /* The basic types, and what comes before the target of a reference or pointer. */
    static const char *const words[UINT8_MAX + 1] = {
        ['a'] = "i8",  ['b'] = "bool", ['c'] = "char",  ['d'] = "f64",     ['e'] = "str",
        ['f'] = "f32", ['h'] = "u8",   ['i'] = "isize", ['j'] = "usize",   ['l'] = "i32",
        ['m'] = "u32", ['n'] = "i128", ['o'] = "u128",  ['p'] = "_",       ['s'] = "i16",
        ['t'] = "u16", ['u'] = "()",   ['v'] = "...",   ['x'] = "i64",     ['y'] = "u64",
        ['z'] = "!",   ['R'] = "&",    ['Q'] = "&mut ", ['P'] = "*const ", ['O'] = "*mut "};
    if (strchr("CNMXYI", *parser->at))
        return type_path(parser);
    unsigned char tag = next(parser);
    if (words[tag]) {
        put(parser, words[tag]);
        if (isupper(tag)) {
            take_tagged(parser, 'L');
            parse(parser, type);
        }
    } else if (tag == 'A' || tag == 'S') {
        put(parser, "[");
        parse(parser, type);
        if (tag == 'A') {
            put(parser, "; ");
            parse(parser, constant);
        }
        put(parser, "]");
    } else if (tag == 'T') {
        put(parser, "(");
        put(parser, type_list(parser) == 1 ? ",)" : ")");
    } else if (tag == 'F') {
        function_type(parser);
    } else if (tag == 'D') {
        dynamic_type(parser);
    } else {
        parser->failed = true;
    }
    return false;
}

/* The legacy mangling spells punctuation as $LT$ or $u7b$. Returns the length of the escape. */
static size_t put_escape(struct parser *parser, const char *text)
{
    static const char *const escapes[][2] = {{"$SP$", "@"}, {"$BP$", "*"}, {"$RF$", "&"},
                                             {"$LT$", "<"}, {"$GT$", ">"}, {"$LP$", "("},
                                             {"$RP$", ")"}, {"$C$", ","},  {"..", "::"}};
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        if (starts_with(text, escapes[i][0])) {
            put(parser, escapes[i][1]);
            return strlen(escapes[i][0]);
        }
    }
    if (strncmp(text, "$u", 2) == 0 && strspn(text + 2, "0123456789abcdef") == 2 &&
        text[4] == '$') {
        put(parser, (char[]){(char)strtoul(text + 2, NULL, 16), '\0'});
        return strlen("$u7b$");
    }
    put_bytes(parser, text, 1);
    return 1;
}

/* It looks like a nested name of C++, but its last part is a hash. */
static void legacy_path(struct parser *parser)
{
    for (int i = 0; !parser->failed; i++) {
        struct identifier name = take_counted(parser, false);
        if (eat(parser, 'E')) {
            parser->failed |= !i || name.length != 17 || name.text[0] != 'h' ||
                              strspn(name.text + 1, "0123456789abcdef") != 16;
            return;
        }
        put(parser, i ? "::" : "");
        for (size_t at = strncmp(name.text, "_$", 2) == 0; at < name.length;)
            at += put_escape(parser, name.text + at);
    }
}

bool rust_demangle(const char *symbol, struct buffer *out)
{
    bool is_v0 = strncmp(symbol, "_R", 2) == 0;
    if (!is_v0 && strncmp(symbol, "_ZN", 3) != 0)
        return false;
    const char *start = symbol + (is_v0 ? 2 : 3);
    size_t before = out->size;
    struct parser parser = {start, start, start + strlen(start), out, before + MAX_OUTPUT};
    if (is_v0)
        parse(&parser, value_path);
    else
        legacy_path(&parser);
    if (parser.failed)
        out->size = MIN(out->size, before);
    return !parser.failed;
}
