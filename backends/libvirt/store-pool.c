/* A daemon's store: one of its storage pools, which may be on another machine. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "backends/libvirt/domain.h"
#include "backends/libvirt/store.h"
#include "common/clock.h"
#include "common/fs.h"

#define BLOCK_BYTES (256 << 10)
#define STALLED_MS 10000 /* after which another's upload counts as dead */

static void
volume_release(virStorageVolPtr *volume)
{
	if (*volume)
		virStorageVolFree(*volume);
}

#define cleanup_volume CLEANUP(volume_release)

static int
send_file(virStreamPtr stream, int fd, struct labrun_call *call)
{
	cleanup_free char *block = xcalloc(1, BLOCK_BYTES);
	ssize_t got;

	while ((got = read(fd, block, BLOCK_BYTES)) > 0) {
		if (call_check(call) < 0)
			return -1;
		for (int sent = 0, now; sent < got; sent += now)
			if ((now = virStreamSend(stream, block + sent, (size_t)(got - sent))) < 0)
				return call_fail_libvirt(call, LABRUN_NOT_DONE, "upload");
	}
	if (got < 0)
		return call_fail(call, LABRUN_NOT_DONE, "read for an upload: %s", strerror(errno));
	return virStreamFinish(stream) < 0 ? call_fail_libvirt(call, LABRUN_NOT_DONE, "upload") : 0;
}

static int
upload(virStorageVolPtr volume, const struct labrun_file *file, struct labrun_call *call)
{
	cleanup_close int fd = open(file->path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return call_fail(call, LABRUN_NOT_DONE, "%s: %s", file->path, strerror(errno));

	virStreamPtr stream = virStreamNew(virStorageVolGetConnect(volume), 0);
	int result = stream && virStorageVolUpload(volume, stream, 0, file->bytes, 0) == 0
			     ? send_file(stream, fd, call)
			     : call_fail_libvirt(call, LABRUN_NOT_DONE, "upload");
	if (result < 0)
		virStreamAbort(stream);
	virStreamFree(stream);
	return result;
}

/* Waits while a volume grows, as under another's upload. Returns whether it has this size. */
static bool
becomes_whole(virStorageVolPtr volume, uint64_t bytes, struct labrun_call *call)
{
	int64_t grew = clock_ms();
	virStorageVolInfo info;
	uint64_t seen = 0;

	while (virStorageVolGetInfoFlags(volume, &info, VIR_STORAGE_VOL_GET_PHYSICAL) == 0) {
		if (info.allocation == bytes)
			return true;
		if (info.allocation != seen)
			grew = clock_ms();
		seen = info.allocation;
		if (clock_ms() - grew > STALLED_MS || call_check(call) < 0)
			break;
		clock_sleep(100);
	}
	return false;
}

static int
put(struct store *store, const char *name, const struct labrun_file *file, struct labrun_call *call)
{
	cleanup_volume virStorageVolPtr old = virStorageVolLookupByName(store->pool, name);
	cleanup_free char *xml = xasprintf("<volume><name>%s</name><capacity>0</capacity>"
					   "<target><format type='raw'/></target></volume>",
					   name);

	if (old && becomes_whole(old, file->bytes, call))
		return 0;
	if (call_check(call) < 0 || (old && store->remove(store, name, call) < 0))
		return -1;

	cleanup_volume virStorageVolPtr volume = virStorageVolCreateXML(store->pool, xml, 0);
	if (!volume)
		return call_fail_libvirt(call, LABRUN_NOT_DONE, "make a volume");
	if (upload(volume, file, call) == 0)
		return 0;
	virStorageVolDelete(volume, 0);
	return -1;
}

static int
create(struct store *store, const char *name, const char *image, uint32_t size_mb,
       struct labrun_call *call)
{
	cleanup_buf struct buf xml = { 0 };

	buf_printf(&xml,
		   "<volume><name>%s</name>"
		   "<target><format type='qcow2'/><compat>1.1</compat></target>",
		   name);
	if (image) {
		cleanup_free char *folder = xml_escape(store->folder);

		buf_printf(&xml,
			   "<backingStore><path>%s/%s</path><format type='qcow2'/></backingStore>",
			   folder, image);
	} else {
		buf_printf(&xml, "<capacity unit='MiB'>%" PRIu32 "</capacity>", size_mb);
	}
	buf_add_str(&xml, "</volume>");

	cleanup_volume virStorageVolPtr volume = virStorageVolCreateXML(store->pool, xml.data, 0);
	return volume ? 0 : call_fail_libvirt(call, LABRUN_NOT_DONE, "make a disk");
}

static int
list(struct store *store, struct strlist *names, struct labrun_call *call)
{
	cleanup_free virStorageVolPtr *volumes = NULL;
	int count = virStoragePoolListAllVolumes(store->pool, &volumes, 0);

	for (int i = 0; i < count; i++) {
		strlist_add(names, virStorageVolGetName(volumes[i]));
		virStorageVolFree(volumes[i]);
	}
	return count < 0 ? call_fail_libvirt(call, LABRUN_NOT_DONE, "list the pool") : 0;
}

static int
remove_volume(struct store *store, const char *name, struct labrun_call *call)
{
	cleanup_volume virStorageVolPtr volume = virStorageVolLookupByName(store->pool, name);

	if ((volume && virStorageVolDelete(volume, 0) == 0) ||
	    virGetLastErrorCode() == VIR_ERR_NO_STORAGE_VOL)
		return 0;
	return call_fail_libvirt(call, LABRUN_UNKNOWN, name);
}

int
store_open_pool(struct store *store, virConnectPtr connection, const char *name,
		struct labrun_call *call)
{
	*store = (struct store){
		.put = put, .create = create, .list = list, .remove = remove_volume
	};
	store->pool = virStoragePoolLookupByName(connection, name);
	if (!store->pool || virStoragePoolIsActive(store->pool) != 1)
		return call_fail(
			call, LABRUN_NEVER,
			"the daemon has no active storage pool \"%s\"; make one with: virsh "
			"pool-define-as %s dir --target FOLDER; virsh pool-start --build %s",
			name, name, name);

	cleanup_free char *xml = virStoragePoolGetXMLDesc(store->pool, 0);
	store->folder =
		xml_find(xml, "/pool[@type='dir' or @type='fs' or @type='netfs']/target/path");
	if (!store->folder)
		return call_fail(
			call, LABRUN_NEVER,
			"the storage pool \"%s\" must hold files: its type must be dir, fs or "
			"netfs",
			name);
	return 0;
}
