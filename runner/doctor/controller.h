/* doctor's checks of the machine that labrun runs on. */
#ifndef LABRUN_RUNNER_CONTROLLER_H
#define LABRUN_RUNNER_CONTROLLER_H

#include "common/config.h"
#include "runner/doctor/findings.h"

/* The relay, each provider's key, and the prices of the config's models and of these. */
void controller_check_relay(json_object *config, const struct strlist *models,
			    struct findings *findings);
/* The cache and the state, labrun-guest, and the programs that some commands need. */
void controller_check_machine(json_object *config, struct findings *findings);
void controller_check_image(json_object *config, struct findings *findings);

#endif
