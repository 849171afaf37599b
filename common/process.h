/* Other programs, always from an argument vector. Safe to use from threads. */
#ifndef LABRUN_PROCESS_H
#define LABRUN_PROCESS_H

#include <stdint.h>
#include <sys/types.h>

#include "common/buf.h"

struct process {
	const char *const *argv; /* argv[0] is looked up in $PATH */
	const char *const *env;  /* NAME=VALUE is set on top of ours, and NAME alone is unset */
	const char *folder;      /* the working directory; NULL for ours */
	bool own_group; /* out of reach of the terminal's Ctrl-C, and signalled as a group */

	/* For process_run alone. */
	const char *input;
	size_t input_len;
	struct buf *output; /* standard output; NULL drops it */
	struct buf *errors; /* standard error; NULL drops it, and it may be the same as output */
	int64_t timeout_ms; /* 0 for none */
};

/* Starts a program with these standard descriptors, where -1 is /dev/null. Returns its id. */
pid_t process_start(const struct process *process, const int stdio[3], struct error *err);
/* Waits for it. Returns its exit status, or 128 plus the signal that ended it. */
int process_wait(pid_t pid, struct error *err);
/*
 * Runs a program to its end, and returns as process_wait does. Fails if it cannot start, on a
 * timeout and on cancellation; the program is then gone.
 */
int process_run(const struct process *process, struct error *err);
/* As process_run, but a status other than 0 fails too, quoting the end of standard error. */
int process_check(const struct process *process, struct error *err);
/* The full path of a program in $PATH or an sbin folder, for the caller to free; or NULL. */
char *process_find(const char *name);
/* A pipe whose ends are closed on exec. */
int process_pipe(int ends[2], struct error *err);

#endif
