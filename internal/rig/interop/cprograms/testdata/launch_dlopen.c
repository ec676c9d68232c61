// Loads libibverbs by the name given, and binds versioned symbols, as NCCL does.
// Prints the file that serves it, and the name of a device that it has opened.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;

static void *find(const char *name, const char *version)
{
	void *symbol = library ? dlvsym(library, name, version) : NULL;
	if (!symbol) {
		printf("%s\n", dlerror());
		exit(1);
	}
	return symbol;
}

#define CALL(name, ...) ((__typeof__(name) *)find(#name, "IBVERBS_1.1"))(__VA_ARGS__)

int main(int argc, char **argv)
{
	library = dlopen(argv[1], RTLD_NOW);
	find("ibv_reg_mr_iova2", "IBVERBS_1.8");
	find("ibv_query_ece", "IBVERBS_1.10");
	find("ibv_reg_dmabuf_mr", "IBVERBS_1.12");

	Dl_info info;
	if (!dladdr(find("ibv_get_device_list", "IBVERBS_1.1"), &info))
		return 1;
	printf("library %s\n", info.dli_fname);

	struct ibv_device **list = CALL(ibv_get_device_list, NULL);
	struct ibv_context *context = list && list[0] ? CALL(ibv_open_device, list[0]) : NULL;
	if (!context) {
		perror("no device");
		return 1;
	}
	printf("device %s\n", CALL(ibv_get_device_name, context->device));
	return CALL(ibv_close_device, context);
}
