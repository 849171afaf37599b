/*
 * Provisions without a VM, for tests/system/test_packages.py.
 *
 *   provision make STATUS EVIDENCE EXPERIMENT AGENT   prints {"steps", "record", "disc", "sha256"}
 *   provision verify RECORD EVIDENCE
 */
#include "runner/packages/provision.h"

#include <signal.h>
#include <stdio.h>

#include "common/cancel.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/text.h"

static int
no_vm(void *context, const struct disc_content *content, const char *const *argv,
      struct buf *output, struct error *err)
{
	(void)context, (void)content, (void)argv, (void)output;
	return error_set(err, "a VM was asked for");
}

static int
make(json_object *config, char **words, struct error *err)
{
	const struct provision_base base = { "test", NULL, words[0], no_vm, NULL };
	CLEANUP(experiments_free) struct experiments experiments = { 0 };
	CLEANUP(provision_free) struct provision provision = { 0 };
	CLEANUP(agent_free) struct agent agent = { 0 };
	CLEANUP(disc_release) struct disc disc = { 0 };
	cleanup_strlist struct strlist paths = { 0 };

	strlist_add(&paths, words[2]);
	if (experiments_load(&paths, &experiments, err) < 0 ||
	    agent_load(words[3], &agent, err) < 0 ||
	    provision_make(config, &base, &experiments.items[0].needs, &agent.needs, words[1],
			   &provision, err) < 0 ||
	    disc_burn(&provision.content, "TOOLS", &disc, err) < 0)
		return -1;

	cleanup_json json_object *answer = json_object_new_object();
	json_set(answer, "steps", json_copy(provision.steps));
	json_set(answer, "record", json_copy(provision.record));
	json_set_str(answer, "disc", disc.path);
	json_set_str(answer, "sha256", disc.sha256);
	puts(json_text(answer));
	return 0;
}

static int
verify(json_object *config, char **words, struct error *err)
{
	cleanup_json json_object *record = json_read(words[0], 1 << 24, err);

	return record ? provision_verify(config, record, words[1], err) : -1;
}

int
main(int argc, char **argv)
{
	struct error err = { 0 };

	if (argc < 2 || argc != (text_equal(argv[1], "make") ? 6 : 4))
		return 64;
	log_init("labrun");
	signal(SIGPIPE, SIG_IGN);
	cancel_on_signals();
	paths_init(argv[0]);

	cleanup_json json_object *config = config_load(NULL, &err);
	if (config && (argc == 6 ? make : verify)(config, argv + 2, &err) == 0)
		return 0;
	log_info("%s", err.message);
	return err.kind == ERROR_INPUT ? 2 : 1;
}
