/* The search for providers' keys: a search in two halves must agree with one over the whole. */
#include "runner/experiment/keys.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	const char *provider;
	ssize_t early = keys_find(text, size, 0, size / 2, &provider);
	ssize_t late = keys_find(text, size, size / 2, size, &provider);

	if (keys_find(text, size, 0, size, &provider) != (early >= 0 ? early : late))
		abort();
	return 0;
}
