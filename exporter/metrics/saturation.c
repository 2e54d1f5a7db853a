#include "exporter/metrics/saturation.h"

#include "exporter/metrics/loss.h"
#include "exporter/metrics/socket_figures.h"

static bool has_loss(const struct memory_wait *wait, const struct scope *cpu)
{
    return scope_holds(wait->scope, cpu) && (wait->node < 0 || cpu->node == wait->node);
}

static bool runs_on(const struct memory_wait *wait, const struct scope *socket)
{
    scopes_foreach (cpu, wait->snapshot, SCOPE_CPU)
        if (has_loss(wait, cpu) && cpu->socket == socket->id)
            return true;
    return false;
}

/* The largest share of the time that one CPU loses, or less. Its cycles tell how long it ran at
 * least, also without the collector software. */
static double longest_stall(const struct memory_wait *wait)
{
    const double most_hertz = 6e9;
    double longest = 0;
    scopes_foreach (cpu, wait->snapshot, SCOPE_CPU) {
        if (!has_loss(wait, cpu))
            continue;
        struct cause_figures figures;
        cause_figures_read(wait->snapshot, cpu, &figures);
        double busy = fmax(cpu->activity[ACTIVITY_BUSY], cpu->rates[COUNTER_CYCLES] / most_hertz);
        longest = fmax(longest, figures.shares[wait->counter] * busy);
    }
    return longest;
}

static double fullness(const struct scope *socket)
{
    struct socket_figures figures = socket_figures_of(socket);
    return fmax(figures.utilization, figures.fullest_channel);
}

/* *bound is the highest utilisation that any channel which may serve the loads can have. */
static const struct scope *fullest_socket(const struct memory_wait *wait, double *bound)
{
    const struct scope *fullest = NULL;
    *bound = 0;
    scopes_foreach (socket, wait->snapshot, SCOPE_SOCKET) {
        bool is_own = runs_on(wait, socket), is_one_node = socket->node >= 0;
        if (!is_own && !wait->is_spread)
            continue;
        /* Only the channels of one node are interleaved, so that their mean stands for each. */
        double most = is_one_node ? fullness(socket) : socket_figures_of(socket).fullest_channel;
        *bound = isnan(most) ? 1 : fmax(*bound, most);
        /* Where sockets have several nodes, a remote load may stay on its own. */
        if ((is_own || is_one_node) && (!fullest || fullness(socket) > fmax(fullness(fullest), 0)))
            fullest = socket;
    }
    return fullest;
}

enum memory_state saturation_judge(const struct memory_wait *wait, const struct scope **socket)
{
    double bound;
    *socket = fullest_socket(wait, &bound);
    if (!*socket || isnan(socket_figures_of(*socket).utilization))
        return MEMORY_UNDECIDED;
    if (fullness(*socket) >= SATURATED_UTILIZATION)
        return MEMORY_SATURATED;
    return bound / SATURATED_UTILIZATION < longest_stall(wait) ? MEMORY_HAS_ROOM : MEMORY_UNDECIDED;
}
