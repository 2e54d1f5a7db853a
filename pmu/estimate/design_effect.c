#include "pmu/estimate/design_effect.h"

#include <math.h>

/* A memory of ten rounds, which a busy CPU has in an interval or two. */
static const double kept = 0.9;

static double rate_of(struct pmu_round_sums round)
{
    return round.instructions / round.pace;
}

/* Rounds are weighted and compared as the estimator's scatter does with turns. */
static void end_round(struct pmu_design_effect *effect)
{
    struct pmu_round_sums *rounds = effect->rounds;
    if (rounds[2].pace) {
        double mean_pace = 3 / (1 / rounds[0].pace + 1 / rounds[1].pace + 1 / rounds[2].pace);
        double bend =
            mean_pace * (rate_of(rounds[0]) - 2 * rate_of(rounds[1]) + rate_of(rounds[2]));
        double spread =
            rounds->squares * rounds->pace - rounds->instructions * rounds->instructions;
        effect->within = kept * effect->within + fmax(spread, 0);
        effect->between = kept * effect->between + bend * bend / (1 + 4 + 1);
    }
    rounds[2] = rounds[1];
    rounds[1] = rounds[0];
    rounds[0] = (struct pmu_round_sums){0};
}

void pmu_design_effect_add_turn(struct pmu_design_effect *effect, double instructions, double pace,
                                int turns_a_round)
{
    if (pace <= 0)
        return;
    effect->rounds->pace += pace;
    effect->rounds->instructions += instructions;
    effect->rounds->squares += instructions * instructions / pace;
    if (++effect->rounds->turns >= turns_a_round)
        end_round(effect);
}

double pmu_design_effect(const struct pmu_design_effect *effect)
{
    return effect->within ? effect->within / (effect->within + effect->between) : 1;
}
