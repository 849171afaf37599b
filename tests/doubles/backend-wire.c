/*
 * A backend with no hypervisor: each VM is a connection to the Unix socket in the setting "socket",
 * where a test plays the guest (see wire.py). It has no checkpoints.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "backends/labrun-backend.h"

#define UNUSED __attribute__((unused))

struct labrun_session {
	const struct labrun_host *host;
};

struct labrun_vm {
	const struct labrun_host *host;
};

static int
open_session(const struct labrun_host *host, struct labrun_traits *traits,
	     struct labrun_session **session, struct labrun_call *call UNUSED)
{
	static struct labrun_session only;

	only.host = host;
	*session = &only;
	snprintf(traits->place, sizeof(traits->place), "wire");
	traits->exec_input_max = 60000;
	traits->exec_output_max = 1 << 20;
	traits->poll_min_ms = traits->poll_max_ms = 1;
	return 0;
}

static void
close_session(struct labrun_session *session UNUSED)
{
}

static int
store_image(struct labrun_session *session UNUSED, const struct labrun_file *image,
	    char id[LABRUN_ID_SIZE], struct labrun_call *call UNUSED)
{
	return snprintf(id, LABRUN_ID_SIZE, "%s", image->sha256) < 0 ? -1 : 0;
}

static int
identify_base(struct labrun_session *session UNUSED, const char *image UNUSED,
	      char identity[LABRUN_ID_SIZE], struct labrun_call *call UNUSED)
{
	return snprintf(identity, LABRUN_ID_SIZE, "wire") < 0 ? -1 : 0;
}

static int
clone_vm(struct labrun_session *session, const struct labrun_vm_spec *spec UNUSED,
	 struct labrun_vm **vm, struct labrun_call *call UNUSED)
{
	*vm = malloc(sizeof(**vm));
	if (!*vm)
		return -1;
	(*vm)->host = session->host;
	return 0;
}

static const char *
vm_id(const struct labrun_vm *vm UNUSED)
{
	return "wire";
}

static int
describe(struct labrun_vm *vm, labrun_setting_fn *report, void *context,
	 struct labrun_call *call UNUSED)
{
	const char *nic = vm->host->setting(vm->host, "nic", 0);

	report(context, "nic", nic ? nic : "none", nic ? "it is a network card" : NULL);
	return 0;
}

static int
succeed(struct labrun_vm *vm UNUSED, struct labrun_call *call UNUSED)
{
	return 0;
}

static int
destroy(struct labrun_vm *vm, struct labrun_call *call UNUSED)
{
	free(vm);
	return 0;
}

static int
store_disc(struct labrun_vm *vm UNUSED, const struct labrun_file *disc, char id[LABRUN_ID_SIZE],
	   struct labrun_call *call)
{
	return store_image(NULL, disc, id, call);
}

static int
insert(struct labrun_vm *vm UNUSED, uint32_t drive UNUSED, const char *disc UNUSED,
       struct labrun_call *call UNUSED)
{
	return 0;
}

static int
exec(struct labrun_vm *vm UNUSED, const char *const *argv UNUSED, const char *input UNUSED,
     int64_t *pid, struct labrun_call *call UNUSED)
{
	*pid = 1;
	return 0;
}

static int
exec_status(struct labrun_vm *vm UNUSED, int64_t pid UNUSED, struct labrun_exec *result,
	    struct labrun_call *call UNUSED)
{
	result->exited = 1;
	return 0;
}

static int
list(struct labrun_session *session UNUSED, labrun_item_fn *report UNUSED, void *context UNUSED,
     struct labrun_call *call UNUSED)
{
	return 0;
}

static int
remove_item(struct labrun_session *session UNUSED, enum labrun_item_kind kind UNUSED,
	    const char *id UNUSED, const char *mark UNUSED, struct labrun_call *call UNUSED)
{
	return 0;
}

static int
open_stream(struct labrun_vm *vm, int *fd, struct labrun_call *call)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s",
		 vm->host->setting(vm->host, "socket", 0));
	*fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connect(*fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return 0;
	close(*fd);
	call->fault = LABRUN_NOT_DONE;
	snprintf(call->message, sizeof(call->message), "nobody plays the guest");
	return -1;
}

const struct labrun_backend *
labrun_backend_entry(void)
{
	static const char *const settings[] = { "socket", "nic", NULL };
	static const struct labrun_backend table = {
		.size = sizeof(table),
		.abi = LABRUN_BACKEND_ABI,
		.name = "wire",
		.settings = settings,
		.open = open_session,
		.close = close_session,
		.store_image = store_image,
		.identify_base = identify_base,
		.clone = clone_vm,
		.vm_id = vm_id,
		.describe = describe,
		.start = succeed,
		.destroy = destroy,
		.store_disc = store_disc,
		.insert = insert,
		.ping = succeed,
		.exec = exec,
		.exec_status = exec_status,
		.list = list,
		.remove = remove_item,
		.open_stream = open_stream,
	};

	return &table;
}
