#include "backends/proxmox/image.h"

#include <inttypes.h>
#include <stdio.h>

#include "backends/proxmox/base.h"
#include "backends/proxmox/create.h"
#include "backends/proxmox/vm.h"
#include "backends/proxmox/volume.h"

/* The mark of an upload that is waiting to be imported. */
#define UPLOAD_MARK "image"

bool
image_can_import(const struct labrun_session *session)
{
	return session->major > 8 || session->minor >= 4;
}

static int
check_node(const struct labrun_session *session, const json_object *cluster, const char *node,
	   struct labrun_call *call)
{
	const struct options *options = &session->options;
	const char *content =
		json_str(cluster_storage(cluster, node, options->iso_storage), "content");

	if (!image_can_import(session))
		return call_fail(
			call, LABRUN_NEVER,
			"Proxmox VE %d.%d cannot import an uploaded image, which takes 8.4; "
			"make a Debian 13 VM with qemu-guest-agent, and name it in base_vm",
			session->major, session->minor);
	if (!list_has(content, "import"))
		return call_fail(call, LABRUN_NEVER,
				 "the storage %s does not take images to import; on a node, run: "
				 "pvesm set %s --content %s,import",
				 options->iso_storage, options->iso_storage,
				 content ? content : "iso");
	return 0;
}

static json_object *
make_definition(const struct labrun_session *session, const json_object *storage, const char *volid)
{
	/* On files, only qcow2 can have snapshots. The other kinds of storage refuse it. */
	bool on_files = list_has("dir,nfs,cifs,glusterfs", json_str_or(storage, "plugintype", ""));
	cleanup_free char *disk = xasprintf("%s:0,import-from=%s%s", session->options.storage,
					    volid, on_files ? ",format=qcow2" : "");
	json_object *body = json_object_new_object();

	json_set_str(body, "scsi0", disk);
	json_set_str(body, "scsihw", "virtio-scsi-pci");
	json_set_str(body, "boot", "order=scsi0");
	json_set_str(body, "agent", "1");
	json_set_str(body, "ostype", "l26");
	json_set_str(body, "cpu", "host");
	return body;
}

/* A VMID of base_vm that is still free, so that a config can be written before the push. */
static int64_t
wished_vmid(const struct labrun_session *session, const json_object *cluster)
{
	for (size_t i = 0; i < session->options.base_count; i++)
		if (!cluster_vm(cluster, session->options.bases[i]))
			return session->options.bases[i];
	return 0;
}

static int
make_template(struct labrun_session *session, const json_object *cluster, struct node *node,
	      const char *volid, const char *sha256, struct labrun_call *call)
{
	cleanup_answer struct answer answer = { 0 };
	cleanup_json json_object *body = make_definition(
		session, cluster_storage(cluster, node->name, session->options.storage), volid);
	struct creation creation = {
		.request = { .method = "POST", .node = node, .path = "/qemu", .body = body },
		.id_field = "vmid",
		.target = node,
		.kind = LABRUN_ITEM_IMAGE,
		.mark = sha256,
		.vmid = wished_vmid(session, cluster),
	};

	if (create_vm(session, cluster, &creation, call) < 0)
		return -1;

	const struct request convert = {
		.method = "POST", .node = node, .vmid = creation.vmid, .path = "/template"
	};
	if (task_run(session, &convert, "a template to a template", &answer, call) == 0)
		return 0;

	struct labrun_call cleanup = call_for_cleanup();
	vm_remove(session, LABRUN_ITEM_IMAGE, node, creation.vmid, sha256, &cleanup);
	return -1;
}

static int
push(struct labrun_session *session, const json_object *cluster, struct node *node,
     const struct labrun_file *image, struct labrun_call *call)
{
	if (check_node(session, cluster, node->name, call) < 0)
		return -1;
	session_log(session, LABRUN_LOG_INFO, "uploading the base image (%" PRIu64 " MiB) to %s",
		    image->bytes >> 20, node->name);

	cleanup_free char *volid = volume_upload(session, node, image, "import", UPLOAD_MARK, call);
	if (!volid)
		return -1;

	int result = make_template(session, cluster, node, volid, image->sha256, call);
	struct labrun_call cleanup = call_for_cleanup();
	if (volume_remove(session, node, volid, &cleanup) < 0)
		session_log(session, LABRUN_LOG_WARNING, "%s", cleanup.message);
	return result < 0 ? call_wrap(call, "make a base VM on %s", node->name) : 0;
}

static const char *
node_without_base(const struct labrun_session *session, const json_object *cluster,
		  const struct bases *bases)
{
	json_each (resource, cluster) {
		const char *node = resource_node(resource);

		if (cluster_usable(session, resource) &&
		    !bases_choose(session, bases, cluster, node) &&
		    cluster_storage(cluster, node, session->options.iso_storage) &&
		    cluster_storage(cluster, node, session->options.storage))
			return node;
	}
	return NULL;
}

static void
tell_setting(struct labrun_session *session, const struct bases *bases, enum labrun_log_level level)
{
	cleanup_buf struct buf list = { 0 };

	for (size_t i = 0; i < bases->count; i++)
		buf_printf(&list, "%s%" PRId64, i ? ", " : "", bases->items[i].vmid);
	session_log(session, level, "the image is on the cluster, as base_vm = [ %s ];",
		    buf_str(&list));
}

int
image_store(struct labrun_session *session, const struct labrun_file *image,
	    char id[LABRUN_ID_SIZE], struct labrun_call *call)
{
	const struct options *options = &session->options;

	if (!options->storage)
		return session->host->refuse(session->host, "storage",
					     "is missing: name the storage for the base VM's disk, "
					     "or name a base VM of your own in base_vm",
					     call);
	for (size_t pushed = 0; pushed <= BASES_MAX; pushed++) {
		cleanup_json json_object *cluster = cluster_read(session, CLUSTER_NOW, call);
		cleanup_bases struct bases bases = { 0 };

		if (!cluster || bases_of_image(session, cluster, image->sha256, &bases, call) < 0)
			return -1;
		if (bases.count < pushed)
			break;

		const char *node = node_without_base(session, cluster, &bases);
		if (!node && !bases.count)
			return call_fail(
				call, LABRUN_NEVER,
				"no online node shows the token both the storages %s and %s; "
				"see \"labrun doctor\"",
				options->storage, options->iso_storage);
		if (!node) {
			tell_setting(session, &bases,
				     pushed || options->base_count ? LABRUN_LOG_INFO
								   : LABRUN_LOG_DEBUG);
			snprintf(id, LABRUN_ID_SIZE, "%s", image->sha256);
			return 0;
		}
		if (push(session, cluster, session_node(session, node), image, call) < 0)
			return -1;
	}
	return call_fail(call, LABRUN_NOT_DONE, "the new base VM is not listed in the cluster");
}
