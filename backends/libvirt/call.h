/* A call's failure and deadline. Each function here that fails sets the call, and returns -1. */
#ifndef LABRUN_LIBVIRT_CALL_H
#define LABRUN_LIBVIRT_CALL_H

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <stdbool.h>

#include "backends/outcome.h"

/* Fails with "DOING: " and this thread's last libvirt error. */
#define call_fail_libvirt(call, fault, doing)                                                      \
	call_fail(call, fault, "%s: %s", doing, virGetLastErrorMessage())
#define call_fail_error(call, err) call_fail(call, LABRUN_NOT_DONE, "%s", (err)->message)
/* Fails as LABRUN_NOT_DONE once the call is cancelled or past its deadline. */
int call_check(struct labrun_call *call);

/*
 * A request to libvirt that waits for QEMU or a guest. libvirt gives it no deadline, so it runs in
 * a thread, on copies of its arguments, and is left behind when the call's time is up.
 */
struct request {
	const char *doing; /* for errors; a literal */
	int (*run)(const struct request *request, char **answer);
	virDomainPtr domain;
	const char *text;
	int number;
	bool finishes; /* waited for in spite of a cancellation, lest it happen behind our back */
};

/* Fails as LABRUN_UNKNOWN if it was left behind. The caller frees *answer; answer may be NULL. */
int request_run(const struct request *request, char **answer, struct labrun_call *call);

#endif
