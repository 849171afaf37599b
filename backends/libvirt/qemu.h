/* The QEMU processes that the embedded driver starts. */
#ifndef LABRUN_LIBVIRT_QEMU_H
#define LABRUN_LIBVIRT_QEMU_H

#include "backends/libvirt/call.h"

/*
 * Call just before a VM is started, and give the result to qemu_started afterwards. Its QEMU then
 * dies with this process, however that ends, and is reaped at once: libvirt waits for a dead QEMU
 * to be reaped, and a container's first process may never do that.
 */
int qemu_expect(const char *pid_file, struct labrun_call *call);
void qemu_started(int expected);

/* Signals the QEMU in the file, if that is this VM's, and waits. SIGKILL follows if need be. */
int qemu_end(const char *pid_file, const char *vm, int signal, struct labrun_call *call);

#endif
