// The private symbols of libibverbs, which a provider wants in the version of its release.
// The loader would take one without a version, but ld does not. And ld finds this library
// through LD_LIBRARY_PATH when it links a program to libfabric or libmlx5.
#ifndef VERBENA_PRIVATE_H
#define VERBENA_PRIVATE_H

// IN_EACH_RELEASE("name", target) exports target in all the versions that symbols.map has.
// RELEASE in the name stands for the version's number.
#define RELEASE "\\tens\\ones"
#define IN_EACH_RELEASE(name, target) \
	__asm__(".irp tens,2,3,4,5,6,7,8,9\n.irp ones,0,1,2,3,4,5,6,7,8,9\n" \
		".globl \"" name "@IBVERBS_PRIVATE_" RELEASE "\"\n" \
		".set \"" name "@IBVERBS_PRIVATE_" RELEASE "\", " #target "\n.endr\n.endr");

#endif
