/* The checks behind "labrun doctor". */
#ifndef LABRUN_PROXMOX_DIAGNOSE_H
#define LABRUN_PROXMOX_DIAGNOSE_H

#include "backends/proxmox/base.h"

struct diagnosis {
	struct labrun_session *session;
	json_object *cluster;
	struct bases bases;
	struct strlist disk_storages;
	labrun_finding_fn *report;
	void *context;
};

int diagnose(struct labrun_session *session, labrun_finding_fn *report, void *context,
	     struct labrun_call *call);
/* In privileges.c: names each privilege that the token lacks, with the commands that grant it. */
int diagnose_privileges(const struct diagnosis *diagnosis, struct labrun_call *call);

#endif
