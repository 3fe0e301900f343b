/* Hands ROCr's table of functions to rocprofiler-register, which attaches rocprofiler-sdk.
 *
 * AMD's builds of ROCr do that themselves, but Debian's and conda-forge's do not. They do call
 * `OnLoad` in each loaded library that has `HSA_AMD_TOOL_PRIORITY`.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* ROCr 1.18.0, that of ROCm 7.0, as major x 10000 + minor x 100 + patch. */
enum { RUNTIME_VERSION = 11800 };
enum { REGISTERED = 0, NO_TOOLS = 1 };

typedef int register_tables(const char *library, uint32_t (*version_of)(void), uint32_t version,
                            void **tables, uint64_t count, uint64_t *id);

const uint32_t HSA_AMD_TOOL_PRIORITY = 1;

uint32_t rocprofiler_register_import_hsa(void) {
    return RUNTIME_VERSION;
}

bool OnLoad(void *table, uint64_t version, uint64_t failures, const char *const *failed_tools) {
    (void)version;
    (void)failures;
    (void)failed_tools;
    /* Its own symbols come first, since the SDK's are global and may share their names. */
    void *broker = dlopen("librocprofiler-register.so.0", RTLD_LAZY | RTLD_DEEPBIND);
    if (!broker) return true;
    register_tables *call = dlsym(broker, "rocprofiler_register_library_api_table");
    uint64_t id;
    int status = call("hsa", rocprofiler_register_import_hsa, RUNTIME_VERSION, &table, 1, &id);
    if (status != REGISTERED && status != NO_TOOLS) {
        fprintf(stderr, "virtual GPU: rocprofiler-register returned %d\n", status);
    }
    return true;
}
