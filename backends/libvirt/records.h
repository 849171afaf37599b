/*
 * Which VMs there are, and whose. A daemon knows that from its domains. The embedded driver's
 * domains go with their process, so files in the store say it:
 *
 *   ID.mark.MARK   empty; made first and removed last
 *   ID.xml         the definition
 *   ID.parked      while it is parked, the state that its files were left in
 */
#ifndef LABRUN_LIBVIRT_RECORDS_H
#define LABRUN_LIBVIRT_RECORDS_H

#include "backends/libvirt/session.h"

#define VM_PREFIX "labrun-"
#define VM_ID_DIGITS 12
#define VM_ID_LEN (sizeof(VM_PREFIX) - 1 + VM_ID_DIGITS)
#define MARK_INFIX ".mark."

/* Whether the name starts with a VM's id, which the given text follows. */
bool name_has_vm(const char *name, const char *then);

/* Adds each VM's id, and its mark at the same index. */
int records_list(struct labrun_session *session, struct strlist *ids, struct strlist *marks,
		 struct labrun_call *call);
/* Returns 1 if the VM has this mark, and 0 if it is gone. Another mark fails for good. */
int records_check(struct labrun_session *session, const char *id, const char *mark,
		  struct labrun_call *call);
/* Records a new VM, and defines it. */
virDomainPtr records_add(struct labrun_session *session, const char *id, const char *mark,
			 const char *xml, struct labrun_call *call);
/* A VM's definition as it is on file, for the caller to free; NULL with a daemon. */
char *records_xml(struct labrun_session *session, const char *id);

/* Leaves a stopped VM for any process to take. */
int records_park(struct labrun_session *session, virDomainPtr domain, struct labrun_call *call);
/* Takes a parked VM. Sets *damaged if it failed because the VM's files have changed. */
virDomainPtr records_take(struct labrun_session *session, const char *id, bool *damaged,
			  struct labrun_call *call);

#endif
