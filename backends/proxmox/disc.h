/* Discs: stored once for each storage and controller, and put into drives. */
#ifndef LABRUN_PROXMOX_DISC_H
#define LABRUN_PROXMOX_DISC_H

#include "backends/proxmox/vm.h"

/* Where a node's discs lie, in a disc's id: the node's name, or this if all nodes share them. */
#define DISC_SHARED "*"

const char *disc_place(const struct labrun_session *session, const json_object *cluster,
		       const char *node);
/* An id is PLACE/VOLUME, where VOLUME is the volid without its storage. */
void disc_id(const char *place, const char *volid, char id[LABRUN_ID_SIZE]);
/* The volid in an id, for the caller to free. */
char *disc_volid(const struct labrun_session *session, const char *id);
/* Notes that a disc is no longer stored. */
void disc_forget(struct labrun_session *session, const char *id);

int disc_store(struct labrun_vm *vm, const struct labrun_file *disc, char id[LABRUN_ID_SIZE],
	       struct labrun_call *call);
int disc_insert(struct labrun_vm *vm, uint32_t drive, const char *id, struct labrun_call *call);

#endif
