/* A librocprofiler-register that attaches the stand-in SDK of tests/stand_ins to a real ROCr. */
#include "../stand_ins/stand_in.h"

/* The stand-in SDK needs none of the arguments, since it makes no HSA call. */
int rocprofiler_register_library_api_table(void) {
    gpu_t gpus[MAX_GPUS];
    attach_sdk(visible_gpus(read_gpus(gpus)));
    return 0;
}
