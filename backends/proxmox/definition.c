#include "backends/proxmox/definition.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"

/* Settings that, whatever their value, give the guest no way out. */
static const char harmless[] =
	"acpi,affinity,allow-ksm,arch,autostart,balloon,bios,boot,bootdisk,cicustom,cipassword,"
	"citype,ciupgrade,ciuser,cores,cpu,cpulimit,cpuunits,description,digest,hotplug,hugepages,"
	"keephugepages,keyboard,kvm,localtime,machine,memory,meta,migrate_downtime,migrate_speed,"
	"name,nameserver,numa,onboot,ostype,parent,protection,reboot,rng0,scsihw,searchdomain,"
	"shares,smbios1,smp,sockets,sshkeys,startdate,startup,tablet,tags,tdf,vcpus,vmgenid,"
	"vmstatestorage,watchdog,runningcpu,runningmachine,running-nets-host-mtu";

static const struct {
	const char *name; /* a key, or a family of keys */
	const char *fault;
} dangers[] = {
	{ "net", "a network card" },
	{ "hostpci", "a PCI device of the host" },
	{ "usb", "a USB device of the host" },
	{ "virtiofs", "a folder of the host" },
	{ "serial", "a serial port to the host" },
	{ "parallel", "a parallel port of the host" },
	{ "audio", "a sound device, which SPICE carries out" },
	{ "tpmstate", "a TPM, which a process on the host emulates" },
	{ "ivshmem", "memory that is shared with the host" },
	{ "args", "arguments for QEMU, which could add any device" },
	{ "hookscript", "a script that runs on the host" },
	{ "spice_enhancements", "SPICE, which can share a folder" },
};

int
definition_read(struct labrun_session *session, struct node *node, int64_t vmid,
		struct answer *answer, struct labrun_call *call)
{
	const struct request request = { .node = node, .vmid = vmid, .path = "/config?current=1" };

	if (api_call(session, &request, answer, call) < 0)
		return answer->status == 403 || answer_says(answer, "does not exist") ? 0 : -1;
	if (!json_object_is_type(answer->data, json_type_object))
		return call_fail(call, LABRUN_NOT_DONE, "the answer holds no config");
	return 1;
}

bool
key_in_family(const char *key, const char *family)
{
	if (!text_starts(key, family))
		return false;
	key += strlen(family);
	return *key && !key[strspn(key, "0123456789")];
}

bool
key_is_drive(const char *key)
{
	return key_in_family(key, "scsi") || key_in_family(key, "virtio") ||
	       key_in_family(key, "sata") || key_in_family(key, "ide") ||
	       key_in_family(key, "efidisk");
}

bool
drive_is_cdrom(const char *value)
{
	return list_has(value, "media=cdrom");
}

char *
drive_volume(const char *value)
{
	return property_get(value, "file", true);
}

char *
drive_storage(const char *value)
{
	cleanup_free char *volume = drive_volume(value);
	size_t len = volume ? strcspn(volume, ":/") : 0;

	return len && volume[len] == ':' ? xstrndup(volume, len) : NULL;
}

static bool
agent_is_on(const char *value)
{
	cleanup_free char *enabled = property_get(value, "enabled", true);

	return enabled && list_has("1,on,yes,true", enabled) && !list_has(value, "type=isa");
}

bool
definition_has_agent(const json_object *config)
{
	return agent_is_on(json_str(config, "agent")) || field_int(config, "agent") == 1;
}

bool
definition_drops(const char *key, const char *value)
{
	if (key_is_drive(key))
		return drive_is_cdrom(value);
	if (key_in_family(key, "serial"))
		return text_equal(value, "socket");
	return key_in_family(key, "net") || list_has("vcpus,onboot,vga,audio0", key);
}

static const char *
drive_fault(const char *value, int64_t vmid)
{
	cleanup_free char *volume = drive_volume(value);
	cleanup_free char *storage = drive_storage(value);
	cleanup_free char *own = xasprintf("-%" PRId64 "-disk-", vmid);

	if (drive_is_cdrom(value) && text_equal(volume, "none"))
		return NULL;
	if (!storage)
		return "a device or a file of the host";
	if (drive_is_cdrom(value))
		return strstr(volume, ":iso/labrun-") ? NULL : "a disc that labrun did not store";
	return strstr(volume, own) ? NULL : "a disk that is not this VM's own";
}

static const char *
display_fault(const char *value)
{
	cleanup_free char *type = property_get(value, "type", true);

	if (strstr(value, "clipboard="))
		return "a clipboard that is shared with the console";
	return !type || list_has("std,cirrus,vmware,none", type)
		       ? NULL
		       : "a display that opens SPICE, a serial port or the host's GPU";
}

const char *
definition_fault(const char *key, const char *value, int64_t vmid)
{
	if (list_has(harmless, key) || key_in_family(key, "ipconfig") ||
	    key_in_family(key, "numa") || key_in_family(key, "unused"))
		return NULL;
	if (key_is_drive(key))
		return drive_fault(value, vmid);
	if (text_equal(key, "vga"))
		return display_fault(value);
	if (text_equal(key, "agent"))
		return agent_is_on(value) ? NULL : "the guest agent is not on virtio-serial";
	for (size_t i = 0; i < COUNT_OF(dangers); i++)
		if (text_equal(key, dangers[i].name) || key_in_family(key, dangers[i].name))
			return dangers[i].fault;
	return "a setting that labrun does not know";
}
