#include "runner/report/statistics.h"

#include <math.h>

#define CONFIDENCE 0.95

/* P(|T| < t) for t = sqrt(freedom) tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4. */
static double
student_within(double angle, size_t freedom)
{
	double cosine = cos(angle);
	double term = freedom % 2 ? cosine : 1;
	double sum = 0;

	for (size_t power = freedom % 2; power + 2 <= freedom; power += 2) {
		sum += term;
		term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
	}
	return freedom % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

static double
student_critical(size_t freedom)
{
	double low = 0;
	double high = M_PI_2;

	for (int i = 0; i < 60; i++) {
		double middle = (low + high) / 2;

		if (student_within(middle, freedom) < CONFIDENCE)
			low = middle;
		else
			high = middle;
	}
	return sqrt((double)freedom) * tan(low);
}

struct estimate
estimate_mean(const double *values, size_t count, double min, double max)
{
	struct estimate estimate = { NAN, NAN, NAN, NAN };
	double sum = 0;
	double squares = 0;

	for (size_t i = 0; i < count; i++)
		sum += values[i];
	if (count)
		estimate.mean = sum / (double)count;
	if (count < 2)
		return estimate;
	for (size_t i = 0; i < count; i++)
		squares += (values[i] - estimate.mean) * (values[i] - estimate.mean);
	estimate.standard_error = sqrt(squares / (double)(count - 1) / (double)count);

	if (estimate.standard_error < SCORE_ROUNDING) {
		double missed = 1 - pow((1 - CONFIDENCE) / 2, 1 / (double)count);

		estimate.standard_error = 0;
		estimate.low = estimate.mean - missed * (estimate.mean - min);
		estimate.high = estimate.mean + missed * (max - estimate.mean);
	} else {
		double margin = student_critical(count - 1) * estimate.standard_error;

		estimate.low = fmax(min, estimate.mean - margin);
		estimate.high = fmin(max, estimate.mean + margin);
	}
	return estimate;
}

double
pass_at_k(size_t tries, size_t passes, size_t k)
{
	double all_fail = 1;

	if (tries - passes < k)
		return 1;
	for (size_t i = 0; i < k; i++)
		all_fail *= (double)(tries - passes - i) / (double)(tries - i);
	return 1 - all_fail;
}
