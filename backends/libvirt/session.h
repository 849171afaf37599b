/* A session: the settings, the connection to libvirt, and the place where the VMs' files are. */
#ifndef LABRUN_LIBVIRT_SESSION_H
#define LABRUN_LIBVIRT_SESSION_H

#include <pthread.h>

#include "backends/libvirt/call.h"
#include "backends/libvirt/store.h"

struct labrun_session {
	const struct labrun_host *host;
	const char *uri;      /* a daemon's; NULL for the driver embedded in this process */
	const char *accel;    /* as set: "auto", "kvm" or "tcg" */
	const char *emulator; /* NULL leaves the choice to libvirt */
	bool stream;          /* whether VMs get the second virtio-serial port */
	struct store store;

	pthread_mutex_t lock; /* over the rest, which session_connect sets */
	virConnectPtr connection;
	bool kvm;
};

/* Connects, unless it has. The embedded driver is slow to start, so open leaves it until now. */
int session_connect(struct labrun_session *session, struct labrun_call *call);
/* The domain of this name, for the caller to free; NULL if there is none, or no connection yet. */
virDomainPtr session_find(struct labrun_session *session, const char *name);
void session_disconnect(struct labrun_session *session);
/* Whether libvirt can run this type of domain. It probes QEMU, if that has changed. */
bool session_offers(const struct labrun_session *session, const char *type);
/* NULL if QEMU can use KVM, else the reason. It needs the connection. */
const char *session_why_no_kvm(struct labrun_session *session);

static inline void
domain_release(virDomainPtr *domain)
{
	if (*domain)
		virDomainFree(*domain);
}

#define cleanup_domain CLEANUP(domain_release)

#endif
