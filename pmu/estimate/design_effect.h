/* How much of the scatter between an event's turns is error.
 *
 * Each round gives the event a turn, so over whole rounds only what varies within one makes its
 * estimate err. Its turns also differ by what changes from round to round, and they are too few to
 * tell the two apart. Instructions are counted in every turn, so they show both parts. The share of
 * the first is what survey sampling calls the design effect, and is taken to hold for all events.
 */
#pragma once

/* Turns that follow each other. A rate is instructions for a unit of the pace. */
struct pmu_round_sums {
    double pace, instructions;
    double squares; /* Of the turns' rates, each times its pace. */
    int turns;
};

/* Start from {0}. */
struct pmu_design_effect {
    struct pmu_round_sums rounds[3]; /* The one under way comes first. */
    double within, between;
};

void pmu_design_effect_add_turn(struct pmu_design_effect *effect, double instructions, double pace,
                                int turns_a_round);

/* From 0 to 1. It is 1 where turns don't count instructions. */
double pmu_design_effect(const struct pmu_design_effect *effect);
