/* Conformance: what the guest has, and the ways to talk to it. */
#include <poll.h>
#include <string.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/fs.h"
#include "runner/doctor/specimen.h"

#define OUTPUT_TRIED_MAX (1 << 20)
#define BYTE_VALUES 256

int
check_no_network(struct specimen *specimen, struct error *err)
{
	/* PCI's class 02 is a network controller, which counts even if no driver took it. */
	return specimen_expect(specimen,
			       "ls /sys/class/net; ! grep -s ^0x02 /sys/bus/pci/devices/*/class",
			       NULL, "lo\n", err);
}

int
check_hardware(struct specimen *specimen, struct error *err)
{
	/* The kernel keeps some of the memory to itself. */
	cleanup_free char *script =
		xasprintf("nproc; read -r _ kb _ </proc/meminfo; "
			  "[ $kb -le %d ] && [ $kb -gt %d ] && echo memory; "
			  "for disk in /sys/block/*; do "
			  "grep -qs labscratch $disk/serial $disk/device/vpd_pg80 && "
			  "[ $(cat $disk/size) -ge %d ] && echo scratch; done; true",
			  SPECIMEN_MEMORY_MB * 1024, SPECIMEN_MEMORY_MB * 1024 * 13 / 16,
			  SPECIMEN_SCRATCH_MB * 2048);
	cleanup_free char *expected = xasprintf("%d\nmemory\nscratch\n", SPECIMEN_CPUS);

	return specimen_expect(specimen, script, NULL, expected, err);
}

static bool
holds(const char *bytes, size_t len, const char *text)
{
	return len == strlen(text) && memcmp(bytes, text, len) == 0;
}

int
check_exec(struct specimen *specimen, struct error *err)
{
	cleanup_outcome struct outcome outcome = { 0 };
	const struct labrun_exec *got = &outcome.exec;

	if (specimen_run(specimen, "printf %s 'a \"b\", c=d&e+\\'; echo 0 >&2; exit 7", NULL,
			 &outcome, err) < 0)
		return -1;
	if (got->status != 7 || !holds(got->output, got->output_len, "a \"b\", c=d&e+\\") ||
	    !holds(got->errors, got->errors_len, "0\n"))
		return error_set(err, "the status (%d), the output or the errors were changed",
				 got->status);
	if (specimen_run(specimen, "kill -9 $$", NULL, &outcome, err) < 0)
		return -1;
	return got->status == 128 + 9 ? 0
				      : error_set(err, "signal 9 gave the status %d", got->status);
}

int
check_input(struct specimen *specimen, struct error *err)
{
	size_t len = SPECIMEN_INPUT_BYTES;
	cleanup_free char *input = xcalloc(len + 1, 1);
	char hash[SHA256_HEX];

	/* Base64 can be all "/" or "+", which JSON and forms like to escape. */
	for (size_t i = 0; i < len; i++)
		input[i] = i % 3 ? "/+"[i % 3 - 1] : (char)('a' + i % 23);
	sha256_bytes(input, len, hash);

	cleanup_free char *expected = xasprintf("%s  -\n", hash);
	return specimen_expect(specimen, "sha256sum", input, expected, err);
}

int
check_output(struct specimen *specimen, struct error *err)
{
	size_t most = specimen->backend->traits.exec_output_max;
	size_t len = most < OUTPUT_TRIED_MAX ? most : OUTPUT_TRIED_MAX;
	cleanup_outcome struct outcome outcome = { 0 };
	cleanup_buf struct buf script = { 0 };

	buf_add_str(&script, "printf '");
	for (int byte = 0; byte < BYTE_VALUES; byte++)
		buf_printf(&script, "\\%03o", byte);
	buf_printf(&script, "'; head -c %zu /dev/zero", len - BYTE_VALUES);
	if (specimen_run(specimen, buf_str(&script), NULL, &outcome, err) < 0)
		return -1;
	if (outcome.exec.output_len != len || outcome.exec.truncated)
		return error_set(err, "%zu bytes came, of %zu", outcome.exec.output_len, len);
	for (size_t i = 0; i < len; i++)
		if ((unsigned char)outcome.exec.output[i] != (i < BYTE_VALUES ? i : 0))
			return error_set(err, "byte %zu was changed", i);
	return 0;
}

static int
poll_once(struct specimen *specimen, int64_t pid, struct outcome *outcome, struct error *err)
{
	outcome->exec.size = sizeof(outcome->exec);

	int result = specimen->table->exec_status(specimen->vm, pid, &outcome->exec,
						  specimen_call(specimen, SPECIMEN_CALL_S));
	return specimen_did(specimen, result, err);
}

int
check_result_once(struct specimen *specimen, struct error *err)
{
	cleanup_outcome struct outcome first = { 0 }, again = { 0 }, running = { 0 };

	if (specimen_run(specimen, "echo once", NULL, &first, err) < 0 ||
	    poll_once(specimen, first.pid, &again, err) < 0)
		return -1;
	if (!again.exec.exited || again.exec.status != -1)
		return error_set(err,
				 "a pid that is not known must count as exited, with status -1");
	if (specimen->table->exec(specimen->vm, STRINGS("/bin/sleep", "3600"), NULL, &running.pid,
				  specimen_call(specimen, SPECIMEN_CALL_S)) < 0)
		return specimen_did(specimen, -1, err);
	if (poll_once(specimen, running.pid, &running, err) < 0)
		return -1;
	return running.exec.exited ? error_set(err, "a running command was reported as exited") : 0;
}

static int
always(const struct labrun_call *call)
{
	(void)call;
	return 1;
}

/* A frozen agent never answers, so only the deadline or the cancellation can end the call. */
int
check_deadlines(struct specimen *specimen, struct error *err)
{
	struct labrun_call *call = specimen_call(specimen, SPECIMEN_CALL_S);
	int64_t pid;
	int result = 0;

	if (specimen->table->exec(specimen->vm,
				  STRINGS("/bin/sh", "-c",
					  "sleep 1; kill -STOP $PPID; sleep 4; kill -CONT $PPID"),
				  NULL, &pid, call) < 0)
		return specimen_did(specimen, -1, err);
	for (int64_t until = clock_ms() + SPECIMEN_CALL_S * 1000L;
	     result == 0 && clock_ms() < until;) {
		if (cancel_sleep(200, err) < 0)
			return -1;
		result = specimen->table->ping(specimen->vm, specimen_call(specimen, 1));
	}
	if (result == 0 || call->fault == LABRUN_NEVER)
		return error_set(
			err,
			"a ping of a silent agent must fail by its deadline, and not for good");
	specimen_call(specimen, SPECIMEN_CALL_S)->cancelled = always;
	if (specimen->table->ping(specimen->vm, call) < 0 && call->fault == LABRUN_NEVER)
		return error_set(err, "a cancelled ping failed for good");
	if (clock_ms() >= call->deadline_ms)
		return error_set(err, "a cancelled ping waited for its deadline");
	if (specimen_await_agent(specimen, err) < 0)
		return -1;
	return specimen_expect(specimen, "echo awake", NULL, "awake\n", err);
}

int
check_stream(struct specimen *specimen, struct error *err)
{
	static const char script[] = "port=$(grep -l org.labrun.channel "
				     "/sys/class/virtio-ports/*/name); port=${port%/name}; "
				     "exec 3<>/dev/${port##*/}; printf up >&3; head -c 4 <&3";
	struct labrun_call *call = specimen_call(specimen, SPECIMEN_CALL_S);
	cleanup_close int stream = -1;
	char got[2] = "";
	int64_t pid;

	if (!specimen->table->open_stream ||
	    specimen->table->open_stream(specimen->vm, &stream, call) < 0) {
		if (specimen->table->open_stream && call->fault != LABRUN_NEVER)
			return specimen_did(specimen, -1, err);
		error_set(err, "there is none, so the guest agent carries everything");
		return CHECK_SKIPPED;
	}

	cleanup_free char *saving = xasprintf("{ %s; } >/run/labrun-stream", script);
	struct pollfd readable = { .fd = stream, .events = POLLIN };
	if (specimen->table->exec(specimen->vm, STRINGS("/bin/sh", "-c", saving), NULL, &pid,
				  call) < 0)
		return specimen_did(specimen, -1, err);
	if (poll(&readable, 1, SPECIMEN_CALL_S * 1000) != 1 || read(stream, got, sizeof(got)) < 1 ||
	    got[0] != 'u')
		return error_set(err, "the guest's bytes did not come");
	if (fs_write_all(stream, "down", strlen("down"), err) < 0)
		return -1;
	return specimen_expect(
		specimen,
		"until [ -s /run/labrun-stream ]; do sleep 0.1; done; cat /run/labrun-stream", NULL,
		"down", err);
}
