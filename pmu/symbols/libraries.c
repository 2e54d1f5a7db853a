#include "pmu/symbols/libraries.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "pmu/symbols/protocol.h"

struct libdw libdw;
static char *(*demangle)(const char *name, char *into, size_t *size, int *status);

bool libraries_load(void)
{
    void *cxx = dlopen("libstdc++.so.6", RTLD_NOW);
    if (cxx)
        demangle = dlsym(cxx, "__cxa_demangle");

    /* libdwfl, the part that can ask a debuginfod server, is never called. */
    void *library = dlopen("libdw.so.1", RTLD_NOW);
    if (!library)
        return false;
    size_t missing = 0;
#define LOAD(name) missing += !(libdw.name = dlsym(library, #name));
    LIBDW_FUNCTIONS(LOAD)
    LOAD(crc32_z)
    return !missing && libdw.elf_version(EV_CURRENT) != EV_NONE;
}

void add_demangled_field(struct buffer *reply, const char *name)
{
    char *unversioned = strndup(name, strcspn(name, "@")), *plain = NULL;
    if (unversioned && demangle && strncmp(name, "_Z", 2) == 0)
        plain = demangle(unversioned, NULL, NULL, NULL);
    if (unversioned)
        name = plain ?: unversioned;
    buffer_printf(reply, "%.*s%c", HELPER_MAX_NAME, name, '\0');
    free(plain);
    free(unversioned);
}
