/* A workload with a known number of page faults: its argument, half of them in a child. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    size_t page = sysconf(_SC_PAGESIZE), bytes = atol(arguments[1]) / 2 * page;
    fork();
    volatile char *block = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)block, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += page) block[at] = 1;
    wait(0);
    return 0;
}
