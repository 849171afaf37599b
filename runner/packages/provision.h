/* From what an experiment and an agent need, to verified files and the steps that install them. */
#ifndef LABRUN_RUNNER_PROVISION_H
#define LABRUN_RUNNER_PROVISION_H

#include "runner/experiment/experiment.h"
#include "runner/iso/disc.h"

/* The base VM, as far as packages need to know it. */
struct provision_base {
	const char *identity;
	const char *mirror;      /* NULL if it is not known */
	const char *status_path; /* its dpkg status; NULL if only a VM can tell */
	/*
	 * Runs a command as root in a throwaway clone, with this content at $LAB_DISC, and appends
	 * its standard output. Fails unless it exits with 0.
	 */
	int (*run_in_vm)(void *context, const struct disc_content *content, const char *const *argv,
			 struct buf *output, struct error *err);
	void *context;
};

/* Read-only once made, so threads can share it. */
struct provision {
	struct disc_content content; /* for the tools disc, all below "packages/" */
	/*
	 * [{"user": "root" or "agent", "argv": [...]}], run in order before the checkpoint. Root's
	 * steps start in the tools disc's top folder, which no other user can enter. The agent's
	 * start in its $HOME, /lab/home, and see the disc's "packages/agent" folder at /lab/wheels.
	 */
	json_object *steps;
	struct strlist agent_path; /* folders for the front of the agent's $PATH */
	json_object *record; /* inputs.packages in result.json; NULL if nothing is installed */
};

/*
 * Resolves or reads the locks, downloads, and verifies. The files that prove the chain go below
 * evidence_folder, which the trials of a run share. Not thread-safe; safe between processes.
 */
int provision_make(json_object *config, const struct provision_base *base,
		   const struct needs *experiment, const struct needs *agent,
		   const char *evidence_folder, struct provision *provision, struct error *err);
void provision_free(struct provision *provision);

/* Reads a folder's requirements and its lock, if it has one, with no network and no VM. */
int provision_check(const struct needs *needs, bool of_agent, struct error *err);

/* Follows a record's chain again, offline, through the files in a run's evidence_folder. */
int provision_verify(json_object *config, json_object *record, const char *evidence_folder,
		     struct error *err);

#endif
