/*
 * A library to preload into perftest, which sleeps for a second before it sets up its QPs. That
 * second would separate its run from the reference's, and let the host move the idle cores.
 */
#include <unistd.h>

__attribute__((visibility("default"))) unsigned int sleep(unsigned int seconds)
{
	(void)seconds;
	return 0;
}
