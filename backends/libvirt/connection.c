/* Connecting to libvirt, and choosing between KVM and TCG. */
#include <libxml/parser.h>
#include <string.h>

#include "backends/libvirt/embedded.h"
#include "backends/libvirt/session.h"
#include "common/clock.h"
#include "common/fs.h"
#include "common/text.h"

#define KEEPALIVE_SECONDS 5
#define KEEPALIVE_COUNT 6
#define CPUINFO_MAX (16 << 20)

static pthread_once_t started = PTHREAD_ONCE_INIT;
static bool events_run;

static void
ignore_error(void *context, virErrorPtr error)
{
	(void)context;
	(void)error;
}

static void *
run_events(void *context)
{
	for (;;)
		if (virEventRunDefaultImpl() < 0)
			clock_sleep(100);
	return context;
}

static void
start_library(void)
{
	pthread_t thread;

	xmlInitParser();
	virSetErrorFunc(NULL, ignore_error);
	events_run = virInitialize() == 0 && virEventRegisterDefaultImpl() == 0 &&
		     pthread_create(&thread, NULL, run_events, NULL) == 0 &&
		     pthread_detach(thread) == 0;
}

bool
session_offers(const struct labrun_session *session, const char *type)
{
	cleanup_free char *found = virConnectGetDomainCapabilities(
		session->connection, session->emulator, "x86_64", "q35", type, 0);

	return found != NULL;
}

/* /dev/kvm can exist, and open, on a CPU where each guest then crashes. */
static bool
cpu_can_virtualise(void)
{
	cleanup_buf struct buf cpus = { 0 };
	struct error ignored;

	fs_read("/proc/cpuinfo", CPUINFO_MAX, &cpus, &ignored);
	return strstr(buf_str(&cpus), " vmx ") || strstr(buf_str(&cpus), " svm ");
}

const char *
session_why_no_kvm(struct labrun_session *session)
{
	const bool local = !session->uri || strstr(session->uri, ":///");

	if (local && !cpu_can_virtualise())
		return "this CPU has neither vmx nor svm";
	if (!session_offers(session, "kvm"))
		return "QEMU's user cannot open /dev/kvm";
	return NULL;
}

static int
choose_accel(struct labrun_session *session, struct labrun_call *call)
{
	const struct labrun_host *host = session->host;

	if (!session_offers(session, "qemu"))
		return call_fail(call, LABRUN_NEVER,
				 "find QEMU for x86_64 (the package qemu-system-x86): %s",
				 virGetLastErrorMessage());
	if (text_equal(session->accel, "tcg"))
		return 0;

	const char *reason = session_why_no_kvm(session);
	session->kvm = !reason;
	if (!reason)
		return 0;
	if (text_equal(session->accel, "kvm"))
		return host->refuse(host, "accel", reason, call);
	cleanup_free char *notice =
		xasprintf("no KVM (%s), so VMs are emulated, and slower", reason);
	host->log(host, LABRUN_LOG_INFO, notice);
	return 0;
}

static int
try_daemon(const struct request *request, char **answer)
{
	virConnectPtr connection = virConnectOpen(request->text);

	(void)answer;
	return connection ? virConnectClose(connection) : -1;
}

static virConnectPtr
connect_daemon(const char *uri, struct labrun_call *call)
{
	/* A host that does not answer would hold virConnectOpen long past the deadline. */
	const struct request trial = { .doing = "connect", .run = try_daemon, .text = uri };

	if (request_run(&trial, NULL, call) < 0) {
		call_format(call, LABRUN_NOT_DONE, "%s: %s", uri, call->message);
		return NULL;
	}
	virConnectPtr connection = virConnectOpen(uri);
	if (connection)
		virConnectSetKeepAlive(connection, KEEPALIVE_SECONDS, KEEPALIVE_COUNT);
	else
		call_fail_libvirt(call, LABRUN_NOT_DONE, uri);
	return connection;
}

static int
connect_locked(struct labrun_session *session, struct labrun_call *call)
{
	pthread_once(&started, start_library);
	if (!events_run)
		return call_fail_libvirt(call, LABRUN_NEVER, "start libvirt's event loop");
	session->connection =
		session->uri ? connect_daemon(session->uri, call) : embedded_connect(call);
	if (!session->connection)
		return -1;
	if (choose_accel(session, call) == 0)
		return 0;
	virConnectClose(steal(session->connection));
	return -1;
}

int
session_connect(struct labrun_session *session, struct labrun_call *call)
{
	if (call_check(call) < 0)
		return -1;
	pthread_mutex_lock(&session->lock);
	int result = session->connection ? 0 : connect_locked(session, call);
	pthread_mutex_unlock(&session->lock);
	return result;
}

virDomainPtr
session_find(struct labrun_session *session, const char *name)
{
	virConnectPtr connection = session->uri ? session->connection : embedded_connection();

	return connection ? virDomainLookupByName(connection, name) : NULL;
}

void
session_disconnect(struct labrun_session *session)
{
	if (session->connection)
		virConnectClose(steal(session->connection));
}
