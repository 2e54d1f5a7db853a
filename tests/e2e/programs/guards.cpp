// Blocks in a std::lock_guard in two functions, for as long as it runs. Switches are recorded
// with gaps on a busy host, so signals make all three threads block anew five times a second.
#include <csignal>
#include <mutex>
#include <thread>
#include <unistd.h>

static std::mutex mutex;
static volatile long balance;
static pthread_t waiters[2];

__attribute__((noinline)) void deposit()
{
    std::lock_guard<std::mutex> guard(mutex);
    balance = balance + 1;
}

__attribute__((noinline)) void withdraw()
{
    std::lock_guard<std::mutex> guard(mutex);
    balance = balance - 1;
}

static void wake_waiters(int)
{
    for (pthread_t waiter : waiters)
        pthread_kill(waiter, SIGUSR1);
}

int main()
{
    mutex.lock();
    std::thread first(deposit), second(withdraw);
    waiters[0] = first.native_handle();
    waiters[1] = second.native_handle();
    std::signal(SIGUSR1, [](int) {});
    std::signal(SIGALRM, wake_waiters);
    ualarm(200000, 200000);
    first.join();
    second.join();
}
