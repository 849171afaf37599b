/* Base VMs from a qcow2 image: one on shared storage, else one on each node. */
#ifndef LABRUN_PROXMOX_IMAGE_H
#define LABRUN_PROXMOX_IMAGE_H

#include "backends/proxmox/session.h"

/* Whether this version can import an uploaded qcow2 file. */
bool image_can_import(const struct labrun_session *session);
/* The id is the image's hash. */
int image_store(struct labrun_session *session, const struct labrun_file *image,
		char id[LABRUN_ID_SIZE], struct labrun_call *call);

#endif
