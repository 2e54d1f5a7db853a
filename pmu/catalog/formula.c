#include "pmu/catalog/formula.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

/* Binary operators are their own characters. */
enum { NUMBER = 256, EVENT, THREADS, NONE, MINIMUM, MAXIMUM, SHARE, CHOOSE };
enum { MAX_OPERANDS_READ = 8192 }; /* Terms that repeat terms could otherwise take for ever. */

/* Those of two arguments. */
static const struct {
    const char *name;
    int operation;
} functions[] = {{"min", MINIMUM}, {"max", MAXIMUM}, {"share", SHARE}};

struct parser {
    pmu_lookup *lookup;
    const void *context;
    struct error *err;
    const char *text, *at;
    bool placed; /* The error already says where it is. */
    int depth, operands_read, n_steps;
    struct pmu_step steps[PMU_FORMULA_MAX_STEPS];
};

static int parse_expression(struct parser *parser);

static int fail(struct parser *parser, const char *what, const char *name)
{
    return error_set(parser->err, EINVAL, NULL, "column %d: %s%s",
                     (int)(parser->at - parser->text) + 1, what, name);
}

static int emit(struct parser *parser, struct pmu_step step)
{
    if (parser->n_steps == PMU_FORMULA_MAX_STEPS)
        return fail(parser, "the formula is too long", "");
    parser->steps[parser->n_steps++] = step;
    return 0;
}

static char peek(struct parser *parser)
{
    while (isspace((unsigned char)*parser->at))
        parser->at++;
    return *parser->at;
}

static int expect(struct parser *parser, const char *sign)
{
    if (peek(parser) != *sign)
        return fail(parser, "expected ", sign);
    parser->at++;
    return 0;
}

static int read_name(struct parser *parser, char name[64])
{
    size_t length = 0;
    peek(parser);
    while (isalnum((unsigned char)parser->at[length]) || parser->at[length] == '_' ||
           (length && parser->at[length] == '.'))
        length++;
    if (!length || length >= 64)
        return fail(parser, "expected a number, a name or (", "");
    memcpy(name, parser->at, length);
    name[length] = '\0';
    parser->at += length;
    return 0;
}

static int parse_whole(struct parser *parser, const char *text)
{
    parser->text = parser->at = text;
    int rc = parse_expression(parser);
    if (!rc && peek(parser))
        return fail(parser, "expected an operator", "");
    return rc;
}

static int parse_term(struct parser *parser, const char *name, const char *formula)
{
    const char *text = parser->text, *at = parser->at;
    int rc = parse_whole(parser, formula);
    if (rc < 0 && !parser->placed)
        error_prefix(parser->err, rc, "terms.%s", name);
    parser->placed = rc < 0;
    parser->text = text;
    parser->at = at;
    return rc;
}

static int parse_has(struct parser *parser)
{
    char name[64];
    int rc = read_name(parser, name);
    if (rc < 0)
        return rc;
    struct pmu_operand symbol = parser->lookup(parser->context, name);
    if (symbol.kind != OPERAND_EVENT && symbol.kind != OPERAND_NONE)
        return fail(parser, "has() takes an event, not ", name);
    return emit(parser, (struct pmu_step){NUMBER, .value = symbol.value});
}

static int parse_if(struct parser *parser)
{
    int condition = parser->n_steps;
    int rc = parse_expression(parser) ?: expect(parser, ",");
    int yes = parser->n_steps;
    rc = rc ?: parse_expression(parser) ?: expect(parser, ",");
    int no = parser->n_steps;
    rc = rc ?: parse_expression(parser);
    if (rc < 0)
        return rc;
    struct pmu_step *steps = parser->steps;
    if (yes != condition + 1 || steps[condition].operation != NUMBER)
        return emit(parser, (struct pmu_step){CHOOSE});
    bool holds = steps[condition].value != 0;
    int length = holds ? no - yes : parser->n_steps - no;
    memmove(steps + condition, steps + (holds ? yes : no), length * sizeof(*steps));
    parser->n_steps = condition + length;
    return 0;
}

static int parse_arguments(struct parser *parser, const char *function)
{
    if (!strcmp(function, "has"))
        return parse_has(parser);
    if (!strcmp(function, "if"))
        return parse_if(parser);
    int operation = 0;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (!strcmp(function, functions[i].name))
            operation = functions[i].operation;
    if (!operation)
        return fail(parser, "unknown function ", function);
    int rc = parse_expression(parser) ?: expect(parser, ",") ?: parse_expression(parser);
    return rc ?: emit(parser, (struct pmu_step){operation});
}

static int parse_name(struct parser *parser)
{
    char name[64] = "";
    const char *start = parser->at;
    int rc = read_name(parser, name);
    if (rc < 0)
        return rc;
    if (peek(parser) == '(')
        return expect(parser, "(") ?: parse_arguments(parser, name) ?: expect(parser, ")");
    if (!strcmp(name, "none") || !strcmp(name, "threads"))
        return emit(parser, (struct pmu_step){*name == 'n' ? NONE : THREADS});

    struct pmu_operand symbol = parser->lookup(parser->context, name);
    switch (symbol.kind) {
    case OPERAND_NONE:
        return emit(parser, (struct pmu_step){NONE});
    case OPERAND_CONSTANT:
        return emit(parser, (struct pmu_step){NUMBER, .value = symbol.value});
    case OPERAND_EVENT:
        return emit(parser, (struct pmu_step){EVENT, symbol.event});
    case OPERAND_TERM:
        return parse_term(parser, name, symbol.text);
    default:
        parser->at = start;
        return fail(parser, "no event or term is called ", name);
    }
}

static bool is_number(const char *text)
{
    text += *text == '-' || *text == '+';
    return isdigit((unsigned char)text[*text == '.']);
}

/* As in C. strtod() would take its decimal point from the locale of the program that links us. */
static int parse_number(struct parser *parser)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return error_no_memory(parser->err);
    char *end;
    double value = strtod_l(parser->at, &end, plain);
    freelocale(plain);
    if (isinf(value))
        return fail(parser, "the number is too large", "");
    parser->at = end;
    return emit(parser, (struct pmu_step){NUMBER, .value = value});
}

static int parse_operand(struct parser *parser)
{
    if (++parser->operands_read > MAX_OPERANDS_READ)
        return fail(parser, "the formula is too long", "");
    if (peek(parser) == '(')
        return expect(parser, "(") ?: parse_expression(parser) ?: expect(parser, ")");
    return is_number(parser->at) ? parse_number(parser) : parse_name(parser);
}

static int parse_level(struct parser *parser, size_t level)
{
    static const char *const operators[] = {"<>", "+-", "*/"};
    if (level == COUNT_OF(operators))
        return parse_operand(parser);
    int rc = parse_level(parser, level + 1);
    while (!rc && peek(parser) && strchr(operators[level], *parser->at)) {
        struct pmu_step step = {(unsigned char)*parser->at++};
        rc = parse_level(parser, level + 1) ?: emit(parser, step);
    }
    return rc;
}

static int parse_expression(struct parser *parser)
{
    if (parser->depth == PMU_FORMULA_MAX_DEPTH)
        return fail(parser, "nested too deeply, or a term refers to itself", "");
    parser->depth++;
    int rc = parse_level(parser, 0);
    parser->depth--;
    return rc;
}

static bool note_event(struct pmu_formula *formula, struct pmu_step *step)
{
    while (step->place < formula->n_events && formula->events[step->place] != step->event)
        step->place++;
    if (step->place == PMU_FORMULA_MAX_EVENTS)
        return false;
    formula->events[step->place] = step->event;
    formula->n_events = MAX(formula->n_events, step->place + 1);
    return true;
}

int pmu_formula_compile(const char *text, pmu_lookup *lookup, const void *context,
                        struct pmu_formula **out, struct error *err)
{
    struct parser parser = {lookup, context, err};
    int rc = parse_whole(&parser, text);
    if (rc < 0)
        return rc;
    struct pmu_formula head = {.n_steps = parser.n_steps};
    *out = NULL;
    for (int i = 0; i < parser.n_steps; i++) {
        if (parser.steps[i].operation == NONE)
            return 0;
        if (parser.steps[i].operation == EVENT && !note_event(&head, &parser.steps[i]))
            return error_set(err, EINVAL, NULL, "it needs more than %d events",
                             PMU_FORMULA_MAX_EVENTS);
    }
    size_t size = parser.n_steps * sizeof(*parser.steps);
    struct pmu_formula *formula = malloc(sizeof(head) + size);
    if (!formula)
        return error_no_memory(err);
    *formula = head;
    memcpy(formula->steps, parser.steps, size);
    *out = formula;
    return 0;
}

static inline double combine(int operation, double a, double b)
{
    /* An idle CPU has no slots to divide, whatever their undefined shares are. */
    if (operation == '*' && (a == 0 || b == 0))
        return 0;
    if (isnan(a) || isnan(b))
        return NAN;
    switch (operation) {
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    case '<':
        return a < b;
    case '>':
        return a > b;
    case MINIMUM:
        return MIN(a, b);
    case MAXIMUM:
        return MAX(a, b);
    case SHARE:
        return b == 0 ? NAN : MIN(MAX(a / b, 0), 1);
    default:
        return b == 0 ? NAN : a / b;
    }
}

bool pmu_formula_has_operands(const struct pmu_formula *formula, const double *values)
{
    for (int i = 0; i < formula->n_events; i++)
        if (isnan(values[formula->events[i]]))
            return false;
    return true;
}

/* The operands of a binary step, or how much its result moves with each. */
struct pair {
    double a, b;
};

// NOLINTBEGIN(clang-analyzer-core.*): the compiler emits only steps that find their operands.
/* Leaves each step's operands in `tape`. Of a choice, `a` is the condition. */
static double run(const struct pmu_formula *formula, const double *values, int threads,
                  struct pair *tape)
{
    if (!pmu_formula_has_operands(formula, values))
        return NAN;
    double stack[PMU_FORMULA_MAX_STEPS], *top = stack;
    for (int i = 0; i < formula->n_steps; i++) {
        const struct pmu_step *step = &formula->steps[i];
        if (step->operation == EVENT) {
            *top++ = values[step->event];
        } else if (step->operation == NUMBER) {
            *top++ = step->value;
        } else if (step->operation == THREADS) {
            *top++ = threads;
        } else if (step->operation == CHOOSE) {
            top -= 2;
            tape[i].a = top[-1];
            if (!isnan(top[-1]))
                top[-1] = top[-1] != 0 ? top[0] : top[1];
        } else {
            top--;
            tape[i] = (struct pair){top[-1], top[0]};
            top[-1] = combine(step->operation, top[-1], top[0]);
        }
    }
    return isfinite(stack[0]) ? stack[0] : NAN;
}

double pmu_formula_evaluate(const struct pmu_formula *formula, const double *values, int threads)
{
    struct pair tape[PMU_FORMULA_MAX_STEPS];
    return run(formula, values, threads, tape);
}

static struct pair partial_slopes(int operation, double a, double b)
{
    switch (operation) {
    case '+':
        return (struct pair){1, 1};
    case '-':
        return (struct pair){1, -1};
    case '*':
        return (struct pair){b, a};
    case MINIMUM:
        return (struct pair){a <= b, b < a};
    case MAXIMUM:
        return (struct pair){a >= b, b > a};
    default:
        if (operation == '/' || (operation == SHARE && a / b >= 0 && a / b <= 1))
            return (struct pair){1 / b, -a / (b * b)};
        return (struct pair){0};
    }
}

/* Reverse-mode differentiation. Going backwards, each step takes from the stack how much the result
 * moves with it, and leaves the same for its operands. */
double pmu_formula_differentiate(const struct pmu_formula *formula, const double *values,
                                 int threads, double *slopes)
{
    struct pair tape[PMU_FORMULA_MAX_STEPS];
    double result = run(formula, values, threads, tape), stack[PMU_FORMULA_MAX_STEPS], *top = stack;
    if (isnan(result))
        return NAN;
    memset(slopes, 0, formula->n_events * sizeof(*slopes));
    *top++ = 1;
    for (int i = formula->n_steps - 1; i >= 0; i--) {
        const struct pmu_step *step = &formula->steps[i];
        double slope = *--top;
        if (step->operation == EVENT) {
            /* Where it is undefined, the part that the event is in didn't matter. */
            slopes[step->place] += isfinite(slope) ? slope : 0;
        } else if (step->operation == CHOOSE) {
            *top++ = 0;
            *top++ = tape[i].a != 0 ? slope : 0;
            *top++ = tape[i].a != 0 ? 0 : slope;
        } else if (step->operation != NUMBER && step->operation != THREADS) {
            struct pair partial = partial_slopes(step->operation, tape[i].a, tape[i].b);
            *top++ = slope * partial.a;
            *top++ = slope * partial.b;
        }
    }
    return result;
}
// NOLINTEND(clang-analyzer-core.*)
