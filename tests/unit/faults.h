/* Fails one call after another. A test that links faults.c has its allocations, opens and reads
 * counted, on its own thread only, so that each run meets the same calls in the same order. */
#pragma once

#include <stdbool.h>

/* Lets `point` calls pass and fails the next; if `persistent`, all later ones too. */
void faults_begin(long point, bool persistent);
void faults_end(void);

/* Whether a call has failed since the begin. */
bool faults_happened(void);

/* Counts a call, and says whether it must fail. */
bool faults_next_fails(void);
