#include "runner/packages/provision.h"

static bool
is_empty(const struct needs *needs)
{
	return !needs || (!needs->packages.count && !needs->pip);
}

int
provision_make(json_object *config, const struct provision_base *base,
	       const struct needs *experiment, const struct needs *agent,
	       const char *evidence_folder, struct provision *provision, struct error *err)
{
	(void)config, (void)base, (void)evidence_folder;
	*provision = (struct provision){ 0 };
	if (!is_empty(experiment) || !is_empty(agent))
		return error_set(err, "this build cannot install packages");
	provision->steps = json_object_new_array();
	return 0;
}

void
provision_free(struct provision *provision)
{
	disc_content_free(&provision->content);
	json_object_put(provision->steps);
	strlist_free(&provision->agent_path);
	json_object_put(provision->record);
	*provision = (struct provision){ 0 };
}

int
provision_verify(json_object *config, json_object *record, const char *evidence_folder,
		 struct error *err)
{
	(void)config, (void)evidence_folder;
	return record ? error_set(err, "this build cannot check a record of packages") : 0;
}
