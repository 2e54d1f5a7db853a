#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "pmu/base/buffer.h"
#include "pmu/catalog/formula.h"
#include "tests/unit/unit.h"

/* Events are single letters; the machine lacks z. */
static struct pmu_operand look_up(const void *context, const char *name)
{
    (void)context;
    static const char *const terms[][2] = {
        {"sum", "a + b"},
        {"loop", "1 + loop"},
        {"broken", "a +"},
        {"t1", "t2 + t2 + t2 + t2 + t2 + t2 + t2 + t2"},
        {"t2", "if(1, 1, t3 + t3 + t3 + t3 + t3 + t3 + t3 + t3)"},
        {"t3", "if(1, 1, t4 + t4 + t4 + t4 + t4 + t4 + t4 + t4)"},
        {"t4", "if(1, 1, t5 + t5 + t5 + t5 + t5 + t5 + t5 + t5)"},
        {"t5", "a + a + a + a + a + a + a + a"},
    };
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        if (!strcmp(name, terms[i][0]))
            return (struct pmu_operand){OPERAND_TERM, .text = terms[i][1]};
    if (name[1] || *name < 'a')
        return (struct pmu_operand){OPERAND_UNKNOWN};
    return (struct pmu_operand){OPERAND_EVENT, *name != 'z', *name - 'a'};
}

static const double values[26] = {6, 2, 0, NAN};

static const struct {
    const char *text;
    double want;
    int events;
} cases[] = {
    {"a - b - 1.5", 2.5, 2},
    {"a / b / 2 + b * 3", 7.5, 2},
    {"(a + b) * threads", 16, 2},
    {"2 * sum", 16, 2},
    {"1.0E-06 * a", 1.0E-06 * 6, 1},
    {"a / 1e9", 6 / 1e9, 1},
    {".5 * a + 2. + 1e+1-b", 13, 2},
    {"0x40 * a", 384, 1},
    {"a * -.5 - -1", -2, 1},
    {"a * 0.1234567890123456789012345678901234567890", 6 * 0.12345678901234568, 1},
    {"min(a, b) + 10 * max(a, b)", 62, 2},
    {"share(b, a + b) + 10 * share(a, b) + 100 * share(b - a, b)", 10.25, 2},
    {"if(a > 2 * b, a, c) + if(a < b, 100, 10)", 16, 3},
    {"if(has(z), z, b)", 2, 1},
    {"if(has(a), a, none)", 6, 1},
    {"a / c", NAN, 2},
    {"c * share(c, c)", 0, 1},
    {"c * d", NAN, 2},
    {"min(a / c, b)", NAN, 3},
};

START_TEST(formulas_evaluate)
{
    struct pmu_formula *formula;
    struct error err;
    ck_assert_int_eq(pmu_formula_compile(cases[_i].text, look_up, NULL, &formula, &err), 0);
    double got = pmu_formula_evaluate(formula, values, 2), want = cases[_i].want;
    ck_assert_msg(isnan(want) ? isnan(got) : got == want, "%s gave %g", cases[_i].text, got);
    ck_assert_int_eq(formula->n_events, cases[_i].events);
    free(formula);
}
END_TEST

/* For the events in the order in which they come. */
static const struct {
    const char *text;
    double slopes[3];
} derivatives[] = {
    {"b - 3 * a * threads", {1, -6}},
    {"a * sum", {14, 6}},
    {"a / b", {0.5, -1.5}},
    {"min(a, b) + 10 * max(a, b)", {10, 1}},
    {"share(b, a + b) + share(a, b) + share(b - a, b)", {6. / 64, -2. / 64}},
    {"if(a > b, 2 * a, c) + if(c, b, 3 * c)", {2, 0, 3}},
    {"a + c * share(b, c) + if(c > 0, b / c, b)", {1, 0, 1}},
};

START_TEST(formulas_have_their_derivatives)
{
    struct pmu_formula *formula;
    struct error err;
    ck_assert_int_eq(pmu_formula_compile(derivatives[_i].text, look_up, NULL, &formula, &err), 0);
    double slopes[3];
    ck_assert_double_eq(pmu_formula_differentiate(formula, values, 2, slopes),
                        pmu_formula_evaluate(formula, values, 2));
    for (int i = 0; i < formula->n_events; i++)
        ck_assert_double_eq(slopes[i], derivatives[_i].slopes[i]);
    free(formula);
}
END_TEST

START_TEST(none_gives_no_formula)
{
    struct pmu_formula *formula;
    struct error err;
    ck_assert_int_eq(pmu_formula_compile("a * if(has(z), z, none)", look_up, NULL, &formula, &err),
                     0);
    ck_assert_ptr_null(formula);
}
END_TEST

static const char *const errors[][2] = {
    {"", "column 1: expected a number"},
    {"a b", "column 3: expected an operator"},
    {"(a", "expected )"},
    {"a * 1e999", "column 5: the number is too large"},
    {"a * 1e", "column 6: expected an operator"},
    {"a * 1,5", "column 6: expected an operator"},
    {"a * .", "column 5: expected a number"},
    {"a + typo", "column 5: no event or term is called typo"},
    {"if(1, a, typo)", "called typo"},
    {"sqrt(a)", "unknown function sqrt"},
    {"has(sum)", "has() takes an event"},
    {"2 * broken", "terms.broken: column 4"},
    {"loop", "refers to itself"},
    {"t1", "too long"},
};

START_TEST(errors_give_place_and_cause)
{
    struct pmu_formula *formula;
    struct error err;
    ck_assert_int_eq(pmu_formula_compile(errors[_i][0], look_up, NULL, &formula, &err), -EINVAL);
    assert_contains(err.text, errors[_i][1]);
}
END_TEST

/* Writes a random sum of products, and returns its value. */
static double write_random(struct buffer *text, uint64_t *seed, int depth)
{
    double sum = 0;
    for (uint64_t terms = 1 + random_below(seed, 3), i = 0; i < terms; i++) {
        bool subtract = i && random_below(seed, 2);
        buffer_puts(text, !i ? "" : subtract ? " - " : "+");
        double product = 1;
        for (uint64_t factors = 1 + random_below(seed, 2), j = 0; j < factors; j++) {
            uint64_t pick = random_below(seed, depth ? 5 : 3);
            buffer_printf(text, "%s%c", j ? "*" : "", "abc(("[pick]);
            product *= pick < 3 ? values[pick] : write_random(text, seed, depth - 1);
            buffer_puts(text, pick < 3 ? "" : ")");
        }
        sum += subtract ? -product : product;
    }
    return sum;
}

START_TEST(random_formulas_agree_with_c)
{
    for (uint64_t seed = 1, round = 0; round < 2000; round++) {
        AUTO(buffer_free) struct buffer text = {0};
        struct pmu_formula *formula;
        struct error err;
        double want = write_random(&text, &seed, 2);
        ck_assert_int_eq(pmu_formula_compile(buffer_text(&text), look_up, NULL, &formula, &err), 0);
        ck_assert_msg(pmu_formula_evaluate(formula, values, 1) == want, "%s", buffer_text(&text));
        free(formula);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, formulas_evaluate, cases);
    add_table_test(tests, formulas_have_their_derivatives, derivatives);
    tcase_add_test(tests, none_gives_no_formula);
    add_table_test(tests, errors_give_place_and_cause, errors);
    tcase_add_test(tests, random_formulas_agree_with_c);
}
