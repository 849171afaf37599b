#include "runner/doctor/conformance.h"

#include "common/cancel.h"
#include "common/log.h"
#include "runner/doctor/specimen.h"

static const struct check {
	const char *promise;
	check_fn *run;
	bool vital; /* the checks after it cannot run without it */
} checks[] = {
	{ "the backend states its limits", check_traits, true },
	{ "the base has a steady identity", check_base, true },
	{ "nodes report their capacity", check_capacity, false },
	{ "a clone is made", check_clone, true },
	{ "its definition has no way out", check_describe, true },
	{ "it is listed, and only its own mark removes it", check_marks, true },
	{ "a stopped VM's agent fails for good", check_stopped_agent, false },
	{ "discs are stored once", check_store, true },
	{ "the VM starts, and its agent answers", check_start, true },
	{ "the guest has no network card", check_no_network, false },
	{ "the guest has its cores, memory and scratch disk", check_hardware, false },
	{ "commands give their status, output and errors", check_exec, false },
	{ "an input of 60,000 bytes arrives unchanged", check_input, false },
	{ "a large output with all 256 byte values arrives unchanged", check_output, false },
	{ "a result is given once, and never waited for", check_result_once, false },
	{ "a silent agent holds no call past its deadline", check_deadlines, false },
	{ "the byte stream carries both ways", check_stream, false },
	{ "discs go in, change and come out", check_insert, true },
	{ "a rollback restores memory, disk and discs", check_checkpoint, true },
	{ "a parked VM is taken up again", check_park, true },
	{ "the VM is destroyed, and then counts as gone", check_destroy, true },
	{ "its discs are removed", check_disc_removal, false },
};

static void
clean_up(struct specimen *specimen)
{
	struct labrun_call call = backend_cleanup_call(SPECIMEN_CALL_S);

	if (specimen->vm && specimen->table->destroy(specimen->vm, &call) < 0)
		log_warn("VM %s stays until \"labrun gc\": %s", specimen->id, call.message);
	owner_abandon(&specimen->owner);
	for (size_t i = 0; i < COUNT_OF(specimen->discs); i++)
		disc_release(&specimen->discs[i].disc);
}

int
conformance_run(struct backend *backend, json_object *config, struct findings *findings,
		struct error *err)
{
	struct specimen specimen = { .backend = backend,
				     .table = &backend->table,
				     .config = config };

	for (const struct check *check = checks; check < checks + COUNT_OF(checks); check++) {
		cleanup_free char *subject = xasprintf("conformance: %s", check->promise);
		int result = check->run(&specimen, err);

		if (cancel_requested())
			break;
		if (result == CHECK_SKIPPED) {
			cleanup_free char *why = xasprintf("not tried: %s", err->message);

			findings_note(subject, why);
			continue;
		}
		findings_add(findings, subject, result < 0 ? err->message : NULL);
		if (result < 0 && check->vital) {
			findings_note("conformance: the later checks depend on that one", NULL);
			break;
		}
	}
	clean_up(&specimen);
	return cancel_check(err);
}
