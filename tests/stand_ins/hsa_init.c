/* The least libhsa-runtime64 that device counting needs, for where the HSA headers are missing.
 *
 * hsa_init attaches the stand-in SDK to the GPUs that ROCR_VISIBLE_DEVICES leaves visible, if it is
 * among the global symbols. See stand_in.h for the files in STAND_IN_DIR. Faults:
 *   no_driver   hsa_init fails, as without /dev/kfd
 */
#include "stand_in.h"

enum { SUCCESS = 0, NOT_INITIALIZED = 0x100B };

static int users;

uint32_t hsa_init(void) {
    gpu_t gpus[MAX_GPUS];
    if (has_fault("no_driver")) return NO_DRIVER;
    if (!users++) attach_sdk(visible_gpus(read_gpus(gpus)));
    return SUCCESS;
}

uint32_t hsa_shut_down(void) {
    if (!users) return NOT_INITIALIZED;
    if (!--users) detach_sdk();
    return SUCCESS;
}
