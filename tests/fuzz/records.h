/* What the two files of fuzz_records share. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* These are about the ring that was mapped last. */
void fill_ring(const uint8_t *data, size_t size);
void assert_drained(void);

void feed_sampler(const uint8_t *data, size_t size);
