#include "runner/packages/keyring.h"

#include <string.h>

#include "common/encode.h"
#include "common/fs.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/text.h"
#include "runner/packages/resolve.h"

#define DEBIAN_KEYRING "/usr/share/keyrings/debian-archive-keyring.gpg"

static int
copy_from_base(const struct provision_base *base, const char *path, struct error *err)
{
	cleanup_free char *note = xasprintf("%s.base", path);
	cleanup_buf struct buf identity = { 0 };
	cleanup_buf struct buf text = { 0 };
	cleanup_buf struct buf keys = { 0 };
	struct error ignored;

	if (fs_is_file(path) && fs_read(note, 4096, &identity, &ignored) == 0 &&
	    text_equal(buf_str(&identity), base->identity))
		return 0;
	log_info("copying Debian's keyring from the base VM");
	if (base->run_in_vm(base->context, &(struct disc_content){ 0 },
			    STRINGS("base64", "-w0", DEBIAN_KEYRING), &text, err) < 0)
		return error_wrap(err, "read Debian's keyring in the base VM");
	if (!base64_decode(&keys, buf_str(&text), text.len) || !keys.len)
		return error_set(err, "the base VM has no keyring in %s", DEBIAN_KEYRING);
	if (fs_replace(path, keys.data, keys.len, 0644, err) < 0)
		return -1;
	return fs_replace(note, base->identity, strlen(base->identity), 0644, err);
}

int
keyring_find(struct origins *origins, const struct provision_base *base, struct error *err)
{
	cleanup_free char *path = NULL;

	if (json_get(origins->settings, "keyring"))
		return 0;
	if (fs_is_file(DEBIAN_KEYRING) && !(base && resolve_prefers_vm(origins))) {
		path = xstrdup(DEBIAN_KEYRING);
	} else {
		cleanup_free char *folder = paths_state("packages", err);

		if (!folder)
			return -1;
		path = path_join(folder, path_name(DEBIAN_KEYRING));
		if (base && copy_from_base(base, path, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < origins->count && fs_is_file(path); i++)
		if (!origins->repositories[i].keyring)
			origins->repositories[i].keyring = xstrdup(path);
	return 0;
}
