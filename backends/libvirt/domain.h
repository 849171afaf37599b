/* Domain XML: writing a VM's definition, and reading values from one. The caller frees each. */
#ifndef LABRUN_LIBVIRT_DOMAIN_H
#define LABRUN_LIBVIRT_DOMAIN_H

#include <libxml/tree.h>

#include "backends/libvirt/session.h"

#define DRIVES_MAX 16
#define MARK_PREFIX "labrun owner: " /* before the mark, in the description */
#define AGENT_PORT "org.qemu.guest_agent.0"
#define STREAM_PORT "org.labrun.channel"
/* After a VM's id, in the store. */
#define DISK_SUFFIX ".disk.qcow2"
#define SCRATCH_SUFFIX ".scratch.qcow2"

char *domain_xml(const struct labrun_session *session, const char *id,
		 const struct labrun_vm_spec *spec) NEVER_NULL;
/* A CD drive that holds this stored disc, or none. */
char *domain_drive_xml(const struct labrun_session *session, uint32_t drive,
		       const char *disc) NEVER_NULL;
/* For QEMU's monitor. */
char *domain_open_tray_command(uint32_t drive) NEVER_NULL;
/* Adds the name of the disc in each CD drive, or "" for an empty one. */
void domain_discs(const char *xml, struct strlist *discs);

char *xml_escape(const char *text) NEVER_NULL;
/* NULL if the text is NULL or not XML. */
xmlDocPtr xml_parse(const char *xml);
/* The text of the first node that an XPath finds, or NULL. xml may be NULL. */
char *xml_find(const char *xml, const char *xpath);

static inline void
xml_release(xmlDocPtr *document)
{
	xmlFreeDoc(*document);
}

#define cleanup_xml CLEANUP(xml_release)

#endif
