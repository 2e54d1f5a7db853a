/* Numbers and durations as users write them. Each takes the whole text or nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Decimal digits only, for a number of at most `max`. `text` may be NULL. */
bool parse_unsigned(const char *text, uint64_t max, uint64_t *out);

/* As in Go: "250ms", "1m30s", "1.5h" or "0". */
bool parse_duration(const char *text, int64_t *out_ns);
