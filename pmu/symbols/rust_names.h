#pragma once

#include "pmu/base/buffer.h"

/* Appends a Rust symbol of either mangling as a programmer would write it, without its hash and
 * lifetimes. For any other text it returns false and appends nothing. */
bool rust_demangle(const char *symbol, struct buffer *out);
