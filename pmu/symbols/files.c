#include "pmu/symbols/files.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "pmu/base/clock.h"

enum { MAX_WALKS = 40 };

/* Replaces path[from..to) with `text`. Returns -EAGAIN, which asks for another walk. */
static int rewrite(char path[PATH_MAX], size_t from, size_t to, const char *text)
{
    char joined[PATH_MAX];
    if (snprintf(joined, PATH_MAX, "%.*s%s%s", (int)from, path, text, path + to) >= PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(path, joined, PATH_MAX);
    return -EAGAIN;
}

static int follow_link(int link, char path[PATH_MAX], size_t from, size_t to)
{
    char target[PATH_MAX] = "";
    if (readlinkat(link, "", target, sizeof(target) - 1) < 0)
        return -errno;
    return rewrite(path, target[0] == '/' ? 0 : from, to, target);
}

/* Goes down name by name, so that the kernel sees no link and no "..". openat2() would do this, but
 * systemd refuses it to services with a dynamic user. */
static int walk(int root, char path[PATH_MAX])
{
    AUTO(file_close) int here = -1;
    for (size_t parent = 0, from = strspn(path, "/"), to; path[from];
         parent = from, from = to + strspn(path + to, "/")) {
        to = from + strcspn(path + from, "/");
        char name[NAME_MAX + 1];
        if (snprintf(name, sizeof(name), "%.*s", (int)(to - from), path + from) > NAME_MAX)
            return -ENAMETOOLONG;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            return rewrite(path, name[1] ? parent : from, to, "");

        int next = openat(here < 0 ? root : here, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return -errno;
        file_close(&here);
        here = next;
        struct stat info;
        if (fstat(here, &info) < 0)
            return -errno;
        if (S_ISLNK(info.st_mode))
            return follow_link(here, path, from, to);
    }
    int found = here;
    here = -1;
    return found < 0 ? -EISDIR : found;
}

/* The kernel's own files look regular, but reading one can block or have effects. */
static bool is_plain_file(int fd)
{
    struct stat info;
    struct statfs system;
    if (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) || fstatfs(fd, &system) < 0)
        return false;
    return system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
           system.f_type != DEBUGFS_MAGIC && system.f_type != TRACEFS_MAGIC;
}

int pmu_file_find(int root, const char *path)
{
    char rest[PATH_MAX] = "";
    int fd = rewrite(rest, 0, 0, path);
    for (int i = 0; fd == -EAGAIN && i < MAX_WALKS; i++)
        fd = walk(root, rest);
    if (fd < 0 || is_plain_file(fd))
        return fd == -EAGAIN ? -ELOOP : fd;
    close(fd);
    return -ENOEXEC;
}

int pmu_file_open(int found)
{
    if (!is_plain_file(found))
        return -ENOEXEC;
    /* Without O_NONBLOCK, a lease on the file could block us. */
    return file_open(O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", found);
}

int pmu_file_open_elf(int found)
{
    char magic[SELFMAG];
    int fd = pmu_file_open(found);
    if (fd < 0 || (pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0))
        return fd;
    close(fd);
    return -ENOEXEC;
}

int pmu_file_copy(int found, const struct stat *info)
{
    AUTO(file_close) int from = pmu_file_open(found);
    if (from < 0)
        return from;
    int copy = memfd_create("pmu_exporter", MFD_CLOEXEC);
    if (copy < 0)
        return -errno;
    off_t at = 0;
    while (at < info->st_size && sendfile(copy, from, &at, info->st_size - at) > 0)
        continue;
    struct stat now;
    if (at == info->st_size && fstat(from, &now) == 0 && now.st_size == at &&
        timespec_ns(now.st_mtim) == timespec_ns(info->st_mtim))
        return copy;
    close(copy);
    return -ESTALE;
}
