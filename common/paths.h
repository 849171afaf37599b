/* Where labrun keeps things and finds its own parts. The caller frees each result. */
#ifndef LABRUN_PATHS_H
#define LABRUN_PATHS_H

#include "common/memory.h"

/* Call once with argv[0], so that a program in a build tree finds its parts there. */
void paths_init(const char *program);

/* $XDG_CACHE_HOME/labrun/FOLDER and $XDG_STATE_HOME/labrun/FOLDER, made private if missing. */
char *paths_cache(const char *folder, struct error *err);
char *paths_state(const char *folder, struct error *err);
/* $XDG_CONFIG_HOME/labrun/labrun.cfg, else the system's; NULL if neither exists. */
char *paths_config(void);

/*
 * A data file or folder, by its path in the source tree. One of that path under $LABRUN_DATA_DIR
 * is preferred.
 */
char *paths_data(const char *relative) NEVER_NULL;
/* One of labrun's commands, such as labrun-relay. */
char *paths_program(const char *name) NEVER_NULL;
/* labrun-guest, or a backend plugin. */
char *paths_library(const char *name) NEVER_NULL;

#endif
