//go:build ibverbs && linux && cgo

// What is particular to a provider is looked up in its loaded library, so that a
// program needs none of them in order to start.

#define _GNU_SOURCE
#include "shim.h"

#include <dlfcn.h>

const char *vb_provider_file(struct ibv_context *context)
{
	Dl_info info;

	if (!dladdr((void *)context->ops.post_send, &info) || !info.dli_fname)
		return "";
	return info.dli_fname;
}

vb_create_qp_fn vb_find_mlx5_create_qp(struct ibv_context *context)
{
	const char *file = vb_provider_file(context);
	void *library = *file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;

	if (!library)
		return NULL;
	vb_create_qp_fn create = (vb_create_qp_fn)dlsym(library, "mlx5dv_create_qp");
	dlclose(library); // libibverbs never unloads a provider
	return create;
}
