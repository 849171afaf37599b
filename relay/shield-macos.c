#include "relay/shield.h"

#include <sys/resource.h>

/* macOS already lets only root, or a debugger that the user approves, read another process. */
void
shield_process(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
}
