/*
 * libvirt's QEMU driver, running in this process. It needs a root folder that no other process is
 * using, so roots are numbered, and a process takes a free one until it ends. Nothing in a root
 * matters once its process has ended.
 */
#ifndef LABRUN_LIBVIRT_EMBEDDED_H
#define LABRUN_LIBVIRT_EMBEDDED_H

#include <sys/types.h>

#include "backends/libvirt/call.h"

/* Root's cache is closed to QEMU's user, so what QEMU needs of root's is here. */
#define SYSTEM_CACHE "/var/cache/labrun-libvirt"

struct account {
	uid_t uid;
	gid_t gid;
};

/* Call before libvirt is first used, and before there are threads. */
void embedded_set_environment(void);
/* Whom QEMU runs as: the caller, unless that is root. */
int embedded_account(struct account *account, struct labrun_call *call);
/* A reference to the process's one connection, for the caller to close. */
virConnectPtr embedded_connect(struct labrun_call *call);
/* The program that libvirt is to start as QEMU; NULL for its own choice. */
const char *embedded_emulator(void);
/* The connection, borrowed; NULL before the first embedded_connect. */
virConnectPtr embedded_connection(void);
/* Where libvirt writes the id of a VM's QEMU. The caller frees the result. */
char *embedded_pid_file(const char *vm) NEVER_NULL;
/* Ends a VM's QEMU, whichever process started it, and removes its log. */
int embedded_purge(const char *vm, struct labrun_call *call);

#endif
