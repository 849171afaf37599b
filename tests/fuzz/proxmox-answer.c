/* An answer of the Proxmox API, into which a guest can put much. */
#include <stdint.h>

/* The backend is a plugin, so no library has these. */
#include "backends/proxmox/answer.c" /* NOLINT(bugprone-suspicious-include) */
#include "backends/proxmox/call.c"   /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const long statuses[] = { 200, 400, 403, 500, 596 };

	for (size_t i = 0; i < COUNT_OF(statuses); i++) {
		struct http_answer http = { .status = statuses[i] };
		cleanup_answer struct answer answer = { 0 };
		struct labrun_call call = { .size = sizeof(call) };
		struct labrun_exec exec = { .size = sizeof(exec) };

		buf_add(&http.body, data, size);
		if ((answer_read(&http, &answer, &call) < 0) != (call.fault != 0))
			abort();
		answer_read_exec(answer.data, &exec);
		if (exec.status < 0 || exec.status > 255 || exec.output_len > EXEC_OUTPUT_MAX)
			abort();
		free(property_get(buf_str(&http.body), "file", true));
		free(exec.output);
		free(exec.errors);
		buf_free(&http.body);
	}
	return 0;
}
