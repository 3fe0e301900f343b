/* Preloaded, this answers KFD's ioctls for its event stream on any file.
 *
 * A queue is a socket. Once its mask has been written, it gets each line that is appended to
 * `events.GPU_ID` in STAND_IN_DIR and that the mask lets through, three bytes at a time. As with the
 * driver, a read of an empty queue gives EAGAIN, and the descriptor is not closed on exec.
 *
 * The fault `old_kfd` makes it a driver without the stream. The log gets `listen GPU_ID MASK PID`.
 */
#include "stand_in.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>

typedef struct { int socket; uint32_t gpu_id; } queue_t;

static void *feed(void *argument) {
    queue_t *queue = argument;
    uint64_t mask = 0;
    char name[32], *line = NULL;
    size_t room = 0;
    if (read(queue->socket, &mask, 8) != 8) violation("the mask is not eight bytes");
    snprintf(name, sizeof name, "events.%u", queue->gpu_id);
    FILE *file = open_in_dir(name, "a+");
    note("listen %u %lx %d", queue->gpu_id, mask, getpid());
    for (;;) {
        ssize_t length = getline(&line, &room, file);
        if (length <= 0 || line[length - 1] != '\n') {
            fseek(file, length > 0 ? -length : 0, SEEK_CUR);
            usleep(5000);
        } else if (mask >> (strtoul(line, NULL, 16) - 1) & 1) {
            for (ssize_t at = 0; at < length; at += 3)
                if (write(queue->socket, line + at, length - at < 3 ? length - at : 3) < 0) return NULL;
        }
    }
}

int ioctl(int fd, unsigned long command, uint32_t *words) {
    int ends[2];
    pthread_t thread;
    if (command == 0x80084b01) {
        words[0] = 1;
        words[1] = has_fault("old_kfd") ? 2 : 17;
        return 0;
    }
    if (command != 0xc0084b1f) return syscall(SYS_ioctl, fd, command, words);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    queue_t *queue = malloc(sizeof *queue);
    *queue = (queue_t){ends[1], words[0]};
    words[1] = ends[0];
    return (errno = pthread_create(&thread, NULL, feed, queue)) ? -1 : 0;
}
