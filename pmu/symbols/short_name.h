#pragma once

#include <stddef.h>

/* Copies a function's name into `size` bytes, which are 32 or more. One that is too long loses its
 * most deeply nested template arguments first, then its parameters, then its beginning. It ends in
 * a hash of the whole, as in "Table<...>::find(int) #1c9e04b7", so that different names stay so. */
void pmu_shorten_name(char *out, size_t size, const char *name);
