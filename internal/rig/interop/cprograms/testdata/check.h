// CHECK ends the program unless its condition holds, and has the value of the condition.
#include <stdio.h>
#include <unistd.h>

// Where CHECK reports. A scenario that closes stderr moves it.
static int report_fd = STDERR_FILENO;

#define CHECK(condition) ({ \
	__auto_type value_ = (condition); \
	if (!value_) { \
		dprintf(report_fd, "%s:%d: not %s (errno: %m)\n", __FILE__, __LINE__, #condition); \
		_exit(99); \
	} \
	value_; \
})
