/* How much the hypervisor can take, and whether it is set up well. */
#include <sched.h>
#include <string.h>
#include <sys/statvfs.h>

#include "backends/libvirt/entries.h"
#include "backends/libvirt/session.h"
#include "common/process.h"
#include "common/text.h"

#define MEMORY_FIELDS 8
#define ROOM_MIN_MB 2048

/* Counts the page cache as free, as the kernel gives it up on demand. */
static uint64_t
free_memory_mb(virConnectPtr connection)
{
	virNodeMemoryStats fields[MEMORY_FIELDS];
	uint64_t free_kb = 0;
	int count = 0;

	if (virNodeGetMemoryStats(connection, VIR_NODE_MEMORY_STATS_ALL_CELLS, NULL, &count, 0) <
		    0 ||
	    count > MEMORY_FIELDS ||
	    virNodeGetMemoryStats(connection, VIR_NODE_MEMORY_STATS_ALL_CELLS, fields, &count, 0) <
		    0)
		return virNodeGetFreeMemory(connection) >> 20;
	for (int i = 0; i < count; i++)
		if (!text_equal(fields[i].field, VIR_NODE_MEMORY_STATS_TOTAL))
			free_kb += fields[i].value;
	return free_kb >> 10;
}

int
libvirt_capacity(struct labrun_session *session, labrun_node_fn *report, void *context,
		 struct labrun_call *call)
{
	virNodeInfo info;
	cpu_set_t ours;

	if (session_connect(session, call) < 0)
		return -1;
	if (virNodeGetInfo(session->connection, &info) < 0)
		return call_fail_libvirt(call, LABRUN_NOT_DONE, "read the host's size");

	struct labrun_node node = { .size = sizeof(node),
				    .name = session->uri ? session->uri : "localhost",
				    .cpus = info.cpus,
				    .memory_mb = info.memory >> 10,
				    .free_memory_mb = free_memory_mb(session->connection) };
	if (!session->uri && sched_getaffinity(0, sizeof(ours), &ours) == 0)
		node.cpus = (uint32_t)CPU_COUNT(&ours);
	report(context, &node);
	return 0;
}

static char *
name_version(virConnectPtr connection)
{
	unsigned long version = 0;

	virConnectGetLibVersion(connection, &version);
	return xasprintf("libvirt %lu.%lu and QEMU", version / 1000000, version / 1000 % 1000);
}

static void
check_room(struct store *store, labrun_finding_fn *report, void *context)
{
	virStoragePoolInfo pool;
	struct statvfs local;
	uint64_t free_mb = 0;

	if (store->pool && virStoragePoolGetInfo(store->pool, &pool) == 0)
		free_mb = pool.available >> 20;
	else if (!store->pool && statvfs(store->folder, &local) == 0)
		free_mb = (uint64_t)local.f_bavail * local.f_frsize >> 20;

	cleanup_free char *subject =
		xasprintf("%.1f GB free for VMs in %s", (double)free_mb / 1024, store->folder);
	report(context, subject,
	       free_mb >= ROOM_MIN_MB ? NULL : "free 2 GB or more; \"labrun gc\" may help");
}

int
libvirt_diagnose(struct labrun_session *session, labrun_finding_fn *report, void *context,
		 struct labrun_call *call)
{
	if (session_connect(session, call) < 0) {
		report(context, "libvirt and QEMU", call->message);
		return 0;
	}

	cleanup_free char *version = name_version(session->connection);
	const char *reason = session_why_no_kvm(session);
	cleanup_free char *emulated = xasprintf("VMs are emulated by TCG, which is slower: %s",
						reason ? reason : "the config asks for that");
	report(context, version, NULL);
	report(context, session->kvm ? "VMs run under KVM" : emulated, NULL);
	if (!session->uri) {
		cleanup_free char *tool = process_find("qemu-img");

		report(context, "qemu-img", tool ? NULL : "install the package qemu-utils");
	}
	check_room(&session->store, report, context);
	return 0;
}
