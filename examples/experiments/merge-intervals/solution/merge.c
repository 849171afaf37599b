#include <stdio.h>
#include <stdlib.h>

struct interval {
	long long low, high;
};

static int
by_low(const void *left, const void *right)
{
	const struct interval *a = left;
	const struct interval *b = right;

	return (a->low > b->low) - (a->low < b->low);
}

int
main(void)
{
	static struct interval all[100000];
	size_t count = 0;
	size_t kept = 0;

	if (scanf("%zu", &count) != 1 || count > sizeof(all) / sizeof(*all))
		return 1;
	for (size_t i = 0; i < count; i++)
		if (scanf("%lld %lld", &all[i].low, &all[i].high) != 2)
			return 1;
	qsort(all, count, sizeof(*all), by_low);
	for (size_t i = 0; i < count; i++) {
		if (!kept || all[i].low > all[kept - 1].high)
			all[kept++] = all[i];
		else if (all[i].high > all[kept - 1].high)
			all[kept - 1].high = all[i].high;
	}
	printf("%zu\n", kept);
	for (size_t i = 0; i < kept; i++)
		printf("%lld %lld\n", all[i].low, all[i].high);
	return 0;
}
