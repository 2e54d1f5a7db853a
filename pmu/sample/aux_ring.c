#include "pmu/sample/aux_ring.h"

#include <unistd.h>

#include "pmu/base/macros.h"
#include "pmu/machine/kernel.h"

/* A power of two of pages, and at least two. */
size_t pmu_aux_ring_locked_size(size_t bytes)
{
    size_t page = getpagesize();
    return pmu_ring_locked_size(MAX(bytes, 2 * page)) - page;
}

int pmu_aux_ring_map(struct pmu_aux_ring *aux, struct pmu_ring *ring, int fd, size_t bytes)
{
    size_t size = pmu_aux_ring_locked_size(bytes), offset = getpagesize() + ring->data_size;
    ring->page->aux_offset = offset;
    ring->page->aux_size = size;
    void *address;
    int rc = kernel_perf_map_aux(fd, offset, size, &address);
    if (!rc)
        *aux = (struct pmu_aux_ring){address, size};
    return rc;
}

void pmu_aux_ring_unmap(struct pmu_aux_ring *aux)
{
    if (aux->bytes)
        kernel_perf_unmap(aux->bytes, aux->size);
    aux->bytes = NULL;
}

struct drain {
    const struct pmu_aux_ring *aux;
    pmu_aux_visitor *visit;
    void *context;
};

/* A part never wraps around: the driver pads the ring's end. */
static void take_record(void *context, const struct perf_event_header *header)
{
    const struct drain *drain = context;
    const struct {
        struct perf_event_header header;
        uint64_t offset, size, flags;
    } *record = (const void *)header;
    if (header->type != PERF_RECORD_AUX || header->size < sizeof(*record))
        return;
    size_t start = record->offset % drain->aux->size;
    drain->visit(drain->context, drain->aux->bytes + start,
                 MIN(record->size, drain->aux->size - start), record->flags);
}

/* A new period would publish too, but it drops the operations counted towards the next sample. */
void pmu_aux_ring_drain(struct pmu_aux_ring *aux, struct pmu_ring *ring, int fd,
                        pmu_aux_visitor *visit, void *context)
{
    if (kernel_perf_ioctl(fd, PERF_EVENT_IOC_DISABLE, NULL) < 0)
        return;
    uint64_t head = __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
    pmu_ring_drain(ring, take_record, &(struct drain){aux, visit, context});
    __atomic_store_n(&ring->page->aux_tail, head, __ATOMIC_RELEASE);
    kernel_perf_ioctl(fd, PERF_EVENT_IOC_ENABLE, NULL);
}
