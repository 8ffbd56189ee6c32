/*
 * Checked traffic in both directions between the fixture's open sides: messages of all sizes,
 * writes that are read back, and fetching sums. Each function fails the test on an error, on wrong
 * data, or if nothing completes for TIMEOUT_MS.
 */
#ifndef TESTS_FABRIC_STREAM_H
#define TESTS_FABRIC_STREAM_H

#include <stdint.h>

/* Post the first operations. @seed decides all lengths. The streams overwrite both sides' bytes. */
void streams_start(uint64_t seed);

/* Keep the streams going until @count more operations have completed. */
void streams_run(unsigned count);

/* Keep the streams going for @duration_us. */
void streams_run_for(unsigned duration_us);

/* Wait for all operations, and check that each message and each sum has taken effect once. */
void streams_finish(void);

#endif
