/* Samples each CPU's page faults, with the address and the top of the stack.
 *
 * Faults come in bursts of a million a second, so every so many are sampled, and a CPU's period
 * follows its rate. A sample has the CPU's count of faults, and weighs all since the one before.
 * So the total stays right when the period changes or samples are lost. The rings are apart from
 * the timer's, whose records a burst would crowd out.
 *
 * One thread may call pmu_fault_sampler_watch() while another calls the rest. */
#pragma once

#include "pmu/profile/timer_sampler.h"

struct pmu_fault_sampler;

/* `timer`, which must outlive it, is woken when there is much to take. NULL if memory is short. */
struct pmu_fault_sampler *pmu_fault_sampler_new(struct pmu_timer_sampler *timer,
                                                unsigned unwindings_per_second);
void pmu_fault_sampler_free(struct pmu_fault_sampler *sampler); /* Accepts NULL. */

/* As pmu_timer_sampler_watch(). */
int pmu_fault_sampler_watch(struct pmu_fault_sampler *sampler, const struct cpuset *cpus,
                            const struct cpuset *reopen, int *n_watched, struct error *err);

/* Empties the rings, and returns the number of samples that the kernel has dropped. */
uint64_t pmu_fault_sampler_take(struct pmu_fault_sampler *sampler);

/* The sample's period is the faults that it stands for. Unless `chance` is 0, it has been drawn to
 * be unwound, and had that chance. */
typedef void pmu_fault_visitor(void *context, int cpu, const struct pmu_sample *sample,
                               double chance);

/* Passes on what has been taken. The timer's records up to then should have been added. */
void pmu_fault_sampler_pass_on(struct pmu_fault_sampler *sampler, pmu_fault_visitor *visit,
                               void *context);
