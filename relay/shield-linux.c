#include "relay/shield.h"

#include <sys/prctl.h>
#include <sys/resource.h>

void
shield_process(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	/* LeakSanitizer stops the process with ptrace. */
#ifndef __SANITIZE_ADDRESS__
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
#endif
}
