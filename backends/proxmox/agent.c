#include "backends/proxmox/agent.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/text.h"

/* How long Proxmox waits for an agent to answer its ping, and a little more. */
#define SILENCE_MS 3200
/* What follows this is the guest's own text, and must not be taken for Proxmox's. */
#define AGENT_ERROR "Agent error"

static void
classify(struct labrun_vm *vm, const struct answer *answer, struct labrun_call *call)
{
	cleanup_free char *stopped = xasprintf("VM %s is not running", vm->id);

	if (answer->status != 500)
		return;
	if (text_starts(answer->reason, stopped) ||
	    text_starts(answer->reason, "No QEMU guest agent configured") ||
	    text_starts(answer->reason, "Configuration file"))
		call->fault = LABRUN_NEVER;
	else if (text_starts(answer->reason, "QEMU guest agent is not running"))
		vm->answering = false;
	else if (!text_starts(answer->reason, AGENT_ERROR))
		call->fault = LABRUN_UNKNOWN;
}

/* An agent that does not answer keeps a worker for three seconds, so those take turns. */
static int
ask(struct labrun_vm *vm, const char *method, const char *path, json_object *body,
    struct answer *answer, struct labrun_call *call)
{
	cleanup_gate struct gate *turn = NULL;
	const struct request request = { .method = method,
					 .node = vm->node,
					 .vmid = vm->vmid,
					 .path = path,
					 .body = body,
					 .kind = REQUEST_AGENT };

	if (!vm->answering && !(turn = gate_enter(&vm->node->silent, call)))
		return -1;
	while (turn && clock_ms() < vm->node->held_until_ms && !call_over(call))
		clock_sleep(50);

	int64_t asked_ms = clock_ms();
	bool in_time = !call_over(call);
	if (api_call(vm->session, &request, answer, call) == 0) {
		vm->answering = true;
		return 0;
	}
	if (in_time && call->fault == LABRUN_UNKNOWN && call_over(call)) {
		vm->answering = false;
		vm->node->held_until_ms = asked_ms + SILENCE_MS;
	}
	classify(vm, answer, call);
	return call_wrap(call, "the guest agent of VM %s", vm->id);
}

int
agent_ping(struct labrun_vm *vm, struct labrun_call *call)
{
	cleanup_answer struct answer answer = { 0 };

	return ask(vm, "POST", "/agent/ping", NULL, &answer, call);
}

static bool
is_ascii(const char *text)
{
	while (*text && !(*text & 0x80))
		text++;
	return !*text;
}

int
agent_exec(struct labrun_vm *vm, const char *const *argv, const char *input, int64_t *pid,
	   struct labrun_call *call)
{
	cleanup_json json_object *body = json_object_new_object();
	cleanup_answer struct answer answer = { 0 };

	/* Proxmox mangles all else, and one such argument jams the agent for the next call too. */
	for (const char *const *word = argv; *word; word++)
		if (!is_ascii(*word))
			return call_fail(call, LABRUN_NEVER, "a guest command must be ASCII");
	if (input && (!is_ascii(input) || strlen(input) > AGENT_INPUT_MAX))
		return call_fail(call, LABRUN_NEVER,
				 "a guest command's input must be ASCII, and %d bytes at most",
				 AGENT_INPUT_MAX);
	json_set(body, "command", json_new_strings(argv));
	if (input && *input)
		json_set_str(body, "input-data", input);
	if (ask(vm, "POST", "/agent/exec", body, &answer, call) < 0) {
		if (text_starts(answer.reason, AGENT_ERROR))
			call->fault = LABRUN_NEVER;
		return -1;
	}
	*pid = field_int(answer.data, "pid");
	return *pid > 0 ? 0 : call_fail(call, LABRUN_UNKNOWN, "the guest agent gave no process id");
}

/* Each byte comes as the character with its number. Returns false if some were cut. */
static bool
read_stream(json_object *value, char **bytes, size_t *count)
{
	struct buf out = { .limit = AGENT_OUTPUT_MAX };
	const char *text = value ? json_object_get_string(value) : "";
	size_t len = json_object_is_type(value, json_type_string)
			     ? (size_t)json_object_get_string_len(value)
			     : strlen(text);
	bool whole = true;

	for (size_t at = 0, step; whole && at < len; at += step) {
		uint32_t code = 0;

		step = text_decode(text + at, len - at, &code);
		whole = step && code <= UINT8_MAX && buf_add_char(&out, (char)code);
	}
	*count = out.len;
	*bytes = buf_take(&out);
	return whole;
}

void
agent_read_status(const json_object *data, struct labrun_exec *result)
{
	int64_t signal = field_int(data, "signal");

	result->exited = field_int(data, "exited") != 0;
	if (!result->exited)
		return;
	result->status =
		signal ? 128 + (int)(signal & 127) : (int)(field_int(data, "exitcode") & 255);
	result->truncated = field_int(data, "out-truncated") || field_int(data, "err-truncated");
	if (!read_stream(json_get(data, "out-data"), &result->output, &result->output_len))
		result->truncated = 1;
	if (!read_stream(json_get(data, "err-data"), &result->errors, &result->errors_len))
		result->truncated = 1;
}

int
agent_exec_status(struct labrun_vm *vm, int64_t pid, struct labrun_exec *result,
		  struct labrun_call *call)
{
	cleanup_free char *path = xasprintf("/agent/exec-status?pid=%" PRId64, pid);
	cleanup_answer struct answer answer = { 0 };

	*result = (struct labrun_exec){ .size = result->size };
	if (ask(vm, NULL, path, NULL, &answer, call) == 0) {
		agent_read_status(answer.data, result);
		return 0;
	}
	if (!answer.too_large && !text_starts(answer.reason, AGENT_ERROR))
		return -1;
	result->exited = 1;
	result->status = -1;
	result->truncated = answer.too_large;
	return 0;
}
