// Takes page faults in fields of several shapes, for ever.
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <sys/mman.h>

namespace shop
{
struct Counters {
    long visits;
    std::atomic<long> sales;
};

struct Empty {
};

struct Owned : Empty {
    long since;
    volatile long owner;
};

struct alignas(4096) Till : Owned {
    Counters base;
    std::mutex lock;
    static int count;
} till;
} // namespace shop

int main()
{
    alignas(4096) static struct {
        short kind;
        volatile int count;
    } drawers[512];
    for (;;) {
        switch (random() % 4) {
        case 0:
            shop::till.base.sales++;
            break;
        case 1:
            *reinterpret_cast<volatile int *>(&shop::till.lock) = 0;
            break;
        case 2:
            shop::till.owner = 1;
            break;
        default:
            drawers[100].count = 1;
        }
        madvise(&shop::till, sizeof(shop::till), MADV_DONTNEED);
        madvise(drawers, sizeof(drawers), MADV_DONTNEED);
    }
}
