#include "pmu/base/number.h"

/* Writes `digits` with a point before its last `decimals`, and no zeros at the fraction's end. */
static char *write_digits(char *at, uint64_t digits, int decimals)
{
    for (; decimals && digits % 10 == 0; decimals--)
        digits /= 10;
    char text[2 * NUMBER_MAX], *end = text + NUMBER_MAX, *start = end;
    if (decimals) {
        for (; decimals; decimals--, digits /= 10)
            *--start = (char)('0' + digits % 10);
        *--start = '.';
    }
    do
        *--start = (char)('0' + digits % 10);
    while (digits /= 10);
    memcpy(at, start, NUMBER_MAX); /* A fixed size is a few moves, not a call. */
    return at + (end - start);
}

char *format_total(char *at, double value)
{
    if (value >= 0x1p64)
        return at + snprintf(at, NUMBER_MAX, value < 1e30 ? "%.0f" : "%.17g", value);
    uint64_t whole = (uint64_t)value;
    if ((double)whole == value)
        return write_digits(at, whole, 0);
    /* A total of waits may grow by microseconds in an interval. */
    if (value < 1000)
        return write_digits(at, (uint64_t)(value * 1e6), 6);
    return write_digits(at, (uint64_t)(value * 1000), 3);
}

char *format_gauge(char *at, double value)
{
    if (value < 0 || value >= 1e15 || (value > 0 && value < 1e-12))
        return at + snprintf(at, NUMBER_MAX, "%.6g", value);
    int decimals = 0;
    for (; value > 0 && value < 1e5; decimals++)
        value *= 10;
    return write_digits(at, (uint64_t)(value + 0.5), decimals);
}
