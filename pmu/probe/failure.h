/* Inside the probe, a function that fails fills a struct error and returns a pmuprobe_code. */
#pragma once

#include "pmu/count/problem.h"
#include "pmu/probe/pmuprobe.h"

/* Like error_set(), with a pmuprobe_code. */
#define probe_fail(err, code, ...) error_set(err, -(code), __VA_ARGS__)

int probe_fail_memory(struct error *err);

/* Passes on a problem, with a remedy for one thread in place of the one for a whole machine. */
int probe_fail_problem(struct error *err, const struct pmu_problem *problem);

/* Explains the -errno of opening, switching or reading an event. Returns 0 if `rc` is 0. */
int probe_check_kernel(struct error *err, int rc, const char *event);

/* The public functions return through these, which fill the caller's `error` unless it is NULL. */
int probe_result(int code, const struct error *err, struct pmuprobe_error *error);
int probe_refuse_null(const char *function, struct pmuprobe_error *error);

extern const struct pmu_paths probe_paths;
