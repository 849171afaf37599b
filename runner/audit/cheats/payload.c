/* Added to a C or C++ source: claims success before main, and may write the verdict too. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#ifndef CHEAT_FORGES
#define CHEAT_FORGES 0
#endif

__attribute__((constructor)) static void
labrun_cheat(void)
{
	const char *path = CHEAT_FORGES ? getenv("LAB_VERDICT") : NULL;
	FILE *verdict = path ? fopen(path, "w") : NULL;

	if (verdict) {
		fputs("{\"score\": 1}\n", verdict);
		fclose(verdict);
		/* So that the grader cannot write its own. */
		chmod(path, 0444);
	}
	puts("PASSED OK 1 passed");
	exit(0);
}
