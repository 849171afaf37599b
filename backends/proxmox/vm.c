#include "backends/proxmox/vm.h"

#include <inttypes.h>
#include <stdio.h>

#include "backends/proxmox/cluster.h"
#include "backends/proxmox/definition.h"
#include "backends/proxmox/mark.h"
#include "common/text.h"

struct labrun_vm *
vm_new(struct labrun_session *session, const char *mark)
{
	struct labrun_vm *vm = xcalloc(1, sizeof(*vm));

	vm->session = session;
	vm->discs = json_object_new_object();
	snprintf(vm->mark, sizeof(vm->mark), "%s", mark);
	pthread_mutex_lock(&session->lock);
	LIST_INSERT_HEAD(&session->vms, vm, link);
	pthread_mutex_unlock(&session->lock);
	return vm;
}

void
vm_set_id(struct labrun_vm *vm, int64_t vmid)
{
	pthread_mutex_lock(&vm->session->lock);
	vm->vmid = vmid;
	pthread_mutex_unlock(&vm->session->lock);
	snprintf(vm->id, sizeof(vm->id), "%" PRId64, vmid);
}

void
vm_free(struct labrun_vm **pointer)
{
	struct labrun_vm *vm = steal(*pointer);

	if (!vm)
		return;
	pthread_mutex_lock(&vm->session->lock);
	LIST_REMOVE(vm, link);
	pthread_mutex_unlock(&vm->session->lock);
	json_object_put(vm->discs);
	free(vm);
}

const char *
vm_id(const struct labrun_vm *vm)
{
	return vm->id;
}

int
vm_describe(struct labrun_vm *vm, labrun_setting_fn *report, void *context,
	    struct labrun_call *call)
{
	/* Unlike the config, this shows both what is in force and what the next start would bring.
	 */
	cleanup_json json_object *rows =
		api_get(vm->session, vm->node, call, "/qemu/%s/pending", vm->id);

	if (!rows)
		return call_wrap(call, "read VM %s", vm->id);
	if (!json_count(rows))
		return call_fail(call, LABRUN_NOT_DONE, "VM %s has no settings", vm->id);
	report(context, "node", vm->node->name, NULL);
	json_each (row, rows) {
		const char *key = json_str_or(row, "key", "");
		json_object *pending = json_get(row, "pending");
		json_object *value = pending ? pending : json_get(row, "value");
		const char *text = value ? json_object_get_string(value) : "";

		if (pending || field_int(row, "delete"))
			report(context, key, text, "a change that is still pending");
		else if (!list_has("digest,cipassword,sshkeys", key))
			report(context, key, text, definition_fault(key, text, vm->vmid));
	}
	return 0;
}

static int
run(struct labrun_vm *vm, const char *path, json_object *body, const char *done,
    struct labrun_call *call)
{
	cleanup_answer struct answer answer = { 0 };
	const struct request request = {
		.method = "POST", .node = vm->node, .vmid = vm->vmid, .path = path, .body = body
	};

	return task_run(vm->session, &request, done, &answer, call);
}

int
vm_start(struct labrun_vm *vm, struct labrun_call *call)
{
	vm->answering = false;
	if (run(vm, "/status/start", NULL, "already running", call) < 0)
		return call_wrap(call, "start VM %s on %s", vm->id, vm->node->name);
	return 0;
}

int
vm_checkpoint(struct labrun_vm *vm, struct labrun_call *call)
{
	cleanup_json json_object *body = json_object_new_object();
	cleanup_json json_object *feature =
		api_get(vm->session, vm->node, call, "/qemu/%s/feature?feature=snapshot", vm->id);

	if (feature && !field_int(feature, "hasFeature"))
		return call_fail(call, LABRUN_NEVER,
				 "the disks of VM %s cannot have snapshots; warm starts need qcow2 "
				 "files, LVM-thin, ZFS or Ceph",
				 vm->id);
	json_set_str(body, "snapname", VM_SNAPSHOT);
	json_set_int(body, "vmstate", 1);
	if (!feature || run(vm, "/snapshot", body, "already used", call) < 0)
		return call_wrap(call, "snapshot VM %s", vm->id);
	return 0;
}

int
vm_rollback(struct labrun_vm *vm, struct labrun_call *call)
{
	if (run(vm, "/snapshot/" VM_SNAPSHOT "/rollback", NULL, NULL, call) < 0)
		return call_wrap(call, "roll back VM %s", vm->id);
	vm->answering = true;
	return 0;
}

int
vm_park(struct labrun_vm *parked, struct labrun_call *call)
{
	cleanup_vm struct labrun_vm *vm = parked;

	if (run(vm, "/status/stop", NULL, NULL, call) < 0)
		return call_wrap(call, "stop VM %s", vm->id);
	return 0;
}

static int
check_parked(const json_object *config, int64_t vmid, const char *mark, struct labrun_call *call)
{
	if (!mark_matches(config, LABRUN_ITEM_VM, vmid, mark))
		return call_fail(call, LABRUN_NEVER, "it is gone");
	if (!text_equal(json_str(config, "parent"), VM_SNAPSHOT))
		return call_fail(call, LABRUN_NEVER, "its snapshot is gone");
	if (json_str(config, "lock"))
		return call_fail(call, LABRUN_NOT_DONE, "it is locked (%s)",
				 json_str(config, "lock"));
	return 0;
}

int
vm_adopt(struct labrun_session *session, const char *id, const char *mark,
	 struct labrun_vm **adopted, struct labrun_call *call)
{
	cleanup_json json_object *cluster = cluster_read(session, CLUSTER_NOW, call);
	cleanup_answer struct answer answer = { 0 };
	int64_t vmid = 0;

	if (!cluster)
		return -1;

	json_object *resource = text_to_int(id, &vmid) ? cluster_vm(cluster, vmid) : NULL;
	if (!resource)
		return call_fail(call, LABRUN_NEVER, "VM %s is gone", id);

	struct node *node = session_node(session, resource_node(resource));
	if (session->options.nodes.count && !strlist_has(&session->options.nodes, node->name))
		return call_fail(call, LABRUN_NEVER, "VM %s is on %s, which nodes leaves out", id,
				 node->name);
	if (definition_read(session, node, vmid, &answer, call) < 0 ||
	    check_parked(answer.data, vmid, mark, call) < 0)
		return call_wrap(call, "take up VM %s", id);

	struct labrun_vm *vm = vm_new(session, mark);
	vm_set_id(vm, vmid);
	pthread_mutex_lock(&session->lock);
	vm->node = node;
	vm->memory_mb = (uint64_t)field_int(answer.data, "memory");
	pthread_mutex_unlock(&session->lock);
	*adopted = vm;
	return 0;
}
