// Prints the file that serves libibverbs, and the names of the devices.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

int main(void)
{
	Dl_info info;
	if (!dladdr((void *)ibv_get_device_list, &info))
		return 1;
	printf("library %s\n", info.dli_fname);

	struct ibv_device **list = ibv_get_device_list(NULL);
	if (!list) {
		perror("ibv_get_device_list");
		return 1;
	}
	for (int i = 0; list[i]; i++)
		printf("device %s\n", ibv_get_device_name(list[i]));
	ibv_free_device_list(list);
	return 0;
}
