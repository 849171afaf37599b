/*
 * Owners' marks. A mark is CONTROLLER.HOLDER: a lasting id of this controller, and an id that one
 * process at a time holds by a file lock. So a dead run's VMs are those whose holder is not locked.
 */
#ifndef LABRUN_RUNNER_OWNER_H
#define LABRUN_RUNNER_OWNER_H

#include "runner/backend/backend.h"

#define OWNER_MARK_SIZE 64

/* One VM's mark, held by this process. */
struct owner {
	char mark[OWNER_MARK_SIZE];
	int lock_fd;
};

/* What is on file for a parked VM. */
struct parked {
	char vm[LABRUN_ID_SIZE];
	char key[LABRUN_ID_SIZE]; /* all that went into its checkpoint, as a hash */
};

/* Makes a new mark, and records it before any VM carries it. */
int owner_new(const struct backend *backend, struct owner *owner, struct error *err);
/* Forgets a mark whose VM is surely gone. */
void owner_forget(const struct backend *backend, struct owner *owner);
/* Lets go of a mark whose VM may still exist, which leaves it to owner_sweep. */
void owner_abandon(struct owner *owner);

/* Records that the mark's VM is parked with a checkpoint, and lets go of the mark. */
int owner_park(const struct backend *backend, struct owner *owner, const struct parked *parked,
	       struct error *err);
/*
 * Takes the mark of a parked VM with this key, which then no longer counts as parked. Returns 1,
 * 0 if none is free, or -1.
 */
int owner_take_parked(const struct backend *backend, const char *key, struct owner *owner,
		      struct parked *parked, struct error *err);

/*
 * Removes the VMs of this controller's dead runs, and its parked VMs beyond the keep most recently
 * used. It makes no backend call if the records show nothing to do. Returns how many it removed.
 */
int owner_sweep(struct backend *backend, size_t keep, struct error *err);

enum owner_state {
	OWNER_FOREIGN, /* another controller's, or no mark that labrun made */
	OWNER_LIVE,    /* a process of this controller holds it */
	OWNER_PARKED,
	OWNER_DEAD, /* this controller's, and never to be used again */
};

/* Returns the enum owner_state of a mark that a backend listed, or -1. Ask after the listing. */
int owner_state(const char *mark, struct error *err);

#endif
