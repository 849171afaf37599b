/* An InRelease file: its frame, which is read before gpgv runs, and its signed text. */
#include <stdint.h>

#include "runner/packages/release.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_free char *text = xstrndup((const char *)data, size);
	char sha256[SHA256_HEX];
	struct error err;
	int64_t bytes;

	release_check_frame((const char *)data, size, &err);
	release_check(text, "trixie", 1767323045, &err);
	release_flag(text, "Acquire-By-Hash");
	if (release_find(text, "main/binary-amd64/Packages.xz", sha256, &bytes) &&
	    (!sha256_is_hex(sha256) || bytes < 0))
		abort();
	return 0;
}
