/* What every file uses. Each header of the base library includes this one. */
#pragma once

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b))) /* -1, 0 or 1, as qsort() wants it. */
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* In a PRINTF function: formats its arguments into a char array, and cuts what doesn't fit. */
#define FORMAT_ARGUMENTS(array, format)                                                            \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        vsnprintf(array, sizeof(array), format, args);                                             \
        va_end(args);                                                                              \
    } while (0)

/* Declares `each`, and points it to each item in turn. */
#define array_foreach(each, items, count)                                                          \
    for (typeof(*(items)) *(each) = (items); (each) && (each) < (items) + (count); (each)++)

/* Calls function(&variable) when the variable leaves its scope. */
#define AUTO(function) __attribute__((cleanup(function)))

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}
