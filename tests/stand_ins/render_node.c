/* Preloaded, this answers amdgpu's read-register ioctl on any file.
 *
 * GRBM_STATUS has the graphics pipe (bit 31) always busy and TA (bit 14) on every other read, and
 * every seventh read gives all ones. GRBM_STATUS2 has bit 27 set. Other requests fail as the driver's do.
 */
#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

struct info { uint64_t result; uint32_t size, query, offset, count, instance, flags; };

int ioctl(int fd, unsigned long command, struct info *info) {
    static unsigned reads, good_reads;
    if (command != 0x40206445) return syscall(SYS_ioctl, fd, command, info);
    int is_allowed = info->offset == 0x2004 || info->offset == 0x2002;
    if (!is_allowed || info->query != 0x15 || info->size != 4 || info->count != 1 ||
        info->instance != 0xffffffff || info->flags) {
        errno = EFAULT;
        return -1;
    }
    uint32_t *result = (uint32_t *)info->result;
    if (info->offset == 0x2002) *result = 1u << 27;
    else if (++reads % 7 == 0) *result = 0xffffffff;
    else *result = 1u << 31 | (good_reads++ % 2) << 14;
    return 0;
}
