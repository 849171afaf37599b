/* A transcript holds the agent's requests: whatever they are, the steps are numbered and typed. */
#include <stdint.h>
#include <string.h>

#include "runner/trajectory/trajectory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct trajectory *trajectory = trajectory_begin();

	for (size_t at = 0; at < size;) {
		const uint8_t *end = memchr(data + at, '\n', size - at);
		size_t len = end ? (size_t)(end - data) - at : size - at;

		trajectory_add_line(trajectory, (const char *)data + at, len);
		at += len + 1;
	}

	cleanup_json json_object *root = trajectory_end(trajectory, NULL);
	int64_t number = 0;
	json_each (step, json_get(root, "steps")) {
		if (json_int(step, "step_id", 0) != ++number || !json_get(step, "message"))
			abort();
		json_each (call, json_get(step, "tool_calls"))
			if (!json_object_is_type(json_get(call, "arguments"), json_type_object))
				abort();
	}
	return 0;
}
