#include "pmu/symbols/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534, MAX_DESCRIPTORS = 512 };

static int limit(int resource, rlim_t most)
{
    struct rlimit now;
    if (getrlimit(resource, &now) < 0)
        return -1;
    now.rlim_cur = now.rlim_max = MIN(now.rlim_max, most);
    return setrlimit(resource, &now);
}

static int limit_resources(void)
{
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* They reserve terabytes. */
    if (limit(RLIMIT_DATA, SANDBOX_HEAP_LIMIT) < 0)
        return -1;
#endif
    return limit(RLIMIT_CORE, 0) ?: limit(RLIMIT_NOFILE, MAX_DESCRIPTORS);
}

static int drop_privileges(void)
{
    /* A root that may not change its user, as in some containers, stays uid 0. That gives it
     * nothing: the filter allows no call that depends on the uid. */
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
        setresuid(NOBODY, NOBODY, NOBODY) < 0 && errno != EPERM)
        return -1;

    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0}, none[2] = {0};
    if (syscall(SYS_capget, &header, held) == 0 && !held[0].permitted && !held[1].permitted)
        return 0;
    return (int)syscall(SYS_capset, &header, none);
}

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__AARCH64EL__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(SECCOMP_RET_ALLOW)
#define REQUIRE(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), REFUSE
/* Not fatal: libdw tries to open further files, and does without them. */
#define REFUSE RETURN(SECCOMP_RET_ERRNO | EPERM)

static int filter_system_calls(void)
{
#ifndef ARCHITECTURE
    errno = ENOSYS;
    return -1;
#else
    static struct sock_filter rules[] = {
        LOAD(arch),
        REQUIRE(ARCHITECTURE),
        LOAD(nr),
        ALLOW(SYS_recvmsg),
        ALLOW(SYS_write),
        ALLOW(SYS_ppoll),
        ALLOW(SYS_read),
        ALLOW(SYS_pread64),
        ALLOW(SYS_fstat),
        ALLOW(SYS_newfstatat),
        ALLOW(SYS_close),
        ALLOW(SYS_brk),
        ALLOW(SYS_mmap),
        ALLOW(SYS_mremap),
        ALLOW(SYS_munmap),
        ALLOW(SYS_madvise),
        ALLOW(SYS_futex),
        ALLOW(SYS_clock_gettime),
        ALLOW(SYS_setitimer),
        ALLOW(SYS_restart_syscall),
        ALLOW(SYS_exit_group),
        REQUIRE(SYS_fcntl),
        LOAD(args[1]),
        ALLOW(F_GETFD),
        ALLOW(F_GETFL),
        REFUSE,
    };
    struct sock_fprog program = {COUNT_OF(rules), rules};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
#endif
}

int sandbox_enter(struct error *err)
{
    if (limit_resources() < 0)
        return error_system(err, errno, "allow prlimit64", "the symbol helper cannot set limits");
    if (drop_privileges() < 0)
        return error_system(err, errno, "allow capset and setresuid",
                            "the symbol helper cannot drop its privileges");
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        filter_system_calls() < 0)
        return error_system(err, errno, "it needs prctl and seccomp, on x86-64 or arm64",
                            "the symbol helper cannot confine itself");
    return 0;
}
