#include "pmu/report/origins.h"

#include <fnmatch.h>

static bool matches(const char *pattern, const char *text)
{
    return !fnmatch(pattern, text, FNM_EXTMATCH);
}

bool pmu_is_c_library(const char *module)
{
    return matches("@(lib@(c|m|pthread|rt|stdc++|c++|gcc_s)@(.so*|-[0-9]*.so*)|libstd-*.so|"
                   "ld-@(linux|musl|[0-9])*|libc.musl-*)",
                   basename(module));
}

static enum pmu_origin origin_of_module(const char *module)
{
    if (pmu_is_c_library(module) || strcmp(module, "[vdso]") == 0)
        return PMU_LIBRARY;
    if (starts_with(module, "[anon") || strstr(module, "memfd:"))
        return PMU_JIT;
    return matches("@(?(lib)@(python|ruby|perl|php|node|nodejs|luajit)?([-.0-9]*)|"
                   "lib@(jvm|coreclr).so)",
                   basename(module))
               ? PMU_RUNTIME
               : PMU_PROGRAM;
}

/* A template's name begins with the type that it returns. */
static const char *skip_result(const char *function)
{
    const char *start = function;
    int depth = 0;
    for (const char *at = function; *at && (depth || *at != '('); at++) {
        if (!depth && starts_with(at, "::operator"))
            break;
        depth += (*at == '<') - (*at == '>');
        if (!depth && *at == ' ' && at[1] != '#')
            start = at + 1;
    }
    return start + strspn(start, "<&");
}

static bool is_standard(const struct pmu_location *location)
{
    const char *name = skip_result(location->function ?: ""), *file = location->file ?: "";
    /* In C++, which has lists of parameters, these are anyone's names. */
    if (starts_with(name, "core::") || starts_with(name, "alloc::"))
        return !strchr(name, '(');
    /* C and C++ keep two underscores for themselves, but Fortran's modules have them too. */
    if (starts_with(name, "__"))
        return !strstr(name, "_MOD_");
    return starts_with(name, "std::") || strcmp(name, "sccp") == 0 /* musl's system calls */ ||
           (strstr(file, "/include/") && strstr(file, "/c++/")) || starts_with(file, "/rustc/");
}

static bool is_runtimes(const char *function, enum pmu_origin of_module)
{
    if (of_module == PMU_JIT)
        return matches("@(Builtin|BytecodeHandler|Stub):*", function) || strstr(function, " node:");
    return starts_with(function, "runtime.");
}

void pmu_mark_origins(struct pmu_dictionary *names)
{
    const char *module = NULL;
    enum pmu_origin of_module = PMU_PROGRAM;
    for (size_t id = 1; id < pmu_dictionary_count_locations(names); id++) {
        struct pmu_location *location = pmu_dictionary_edit(names, id);
        if (!location->module || location->in_kernel)
            continue;
        if (location->module != module)
            of_module = origin_of_module(module = location->module);
        location->origin = of_module;
        if (of_module != PMU_JIT && is_standard(location))
            location->origin = PMU_LIBRARY;
        else if (location->function && is_runtimes(location->function, of_module))
            location->origin = PMU_RUNTIME;
    }
}
