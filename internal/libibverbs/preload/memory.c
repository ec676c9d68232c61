// Stands in for the calls that take pages from a region, and tells the engine first.
// Each then goes on to the next library unchanged, where UCX, libfabric and Open MPI
// have their own hooks. Without regions on a device that pins nothing, it only does that.
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "interpose.h"
#include "regions.h"

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)

static inline bool has_regions(void)
{
	struct verbena_watched *watched = LOAD(verbena_the_device.watched);
	return watched && LOAD(watched->count) > 0;
}

static uintptr_t page_up(uintptr_t addr)
{
	return (addr + getpagesize() - 1) & -(uintptr_t)getpagesize();
}

// registered reports whether a region has any of the pages. It is safe in a signal
// handler. For a range that the kernel will refuse, it says no.
static bool registered(uintptr_t start, size_t length)
{
	if (!has_regions())
		return false;
	struct verbena_watched *watched = LOAD(verbena_the_device.watched);
	uintptr_t end = page_up(start + length);
	if (start != page_up(start) || end <= start)
		return false;
	uint64_t version;
	do {
		version = LOAD(watched->version);
		for (uint64_t i = 0, count = LOAD(watched->count); i < count; i++)
			if (start < LOAD(watched->ranges[i].end) && LOAD(watched->ranges[i].start) < end)
				return watched->pid == getpid(); // a forked child has a copy of the list
	} while (version != LOAD(watched->version));
	return false;
}

// begin returns 0 if no region is involved.
static long begin(enum verbena_change change, const void *addr, size_t length)
{
	uintptr_t start = (uintptr_t)addr;
	// Go's runtime maps and frees through these functions too, and cannot be entered from there.
	if (engine_thread.inside || !registered(start, length))
		return 0;
	int before = errno;
	long number = ENGINE(verbena_begin_change, change, start, page_up(start + length));
	errno = before;
	return number;
}

// finish takes the address at which the program still has the pages, or NULL.
static void finish(long number, const void *now)
{
	if (number <= 0)
		return;
	int before = errno;
	ENGINE(verbena_end_change, number, (uintptr_t)now);
	errno = before;
}

INTERPOSE(int, munmap, (void *addr, size_t length))
{
	long change = begin(PAGES_UNMAP, addr, length);
	int result = NEXT(munmap)(addr, length);
	finish(change, result == 0 ? NULL : addr);
	return result;
}

INTERPOSE(void *, mmap, (void *addr, size_t length, int rights, int flags, int fd, off_t offset))
{
	bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
	long change = replaces ? begin(PAGES_UNMAP, addr, length) : 0;
	void *result = NEXT(mmap)(addr, length, rights, flags, fd, offset);
	finish(change, result != MAP_FAILED ? NULL : addr);
	return result;
}
ALSO(mmap, mmap64);

INTERPOSE(void *, mremap, (void *addr, size_t old_length, size_t length, int flags, ...))
{
	// Any flag but this one may come with an address.
	void *target = NULL;
	if (flags & ~MREMAP_MAYMOVE) {
		va_list arguments;
		va_start(arguments, flags);
		target = va_arg(arguments, void *);
		va_end(arguments);
	}
	size_t kept = page_up(length < old_length ? length : old_length);
	char *tail = (char *)addr + kept;

	long replaced = flags & MREMAP_FIXED ? begin(PAGES_UNMAP, target, length) : 0;
	long cut = kept < old_length ? begin(PAGES_UNMAP, tail, old_length - kept) : 0;
	long moved = flags & MREMAP_MAYMOVE ? begin(PAGES_MOVE, addr, kept) : 0;
	void *result = NEXT(mremap)(addr, old_length, length, flags, target);
	bool failed = result == MAP_FAILED;
	finish(moved, failed ? addr : result);
	finish(cut, failed ? tail : NULL);
	finish(replaced, failed ? target : NULL);
	return result;
}

INTERPOSE(int, mprotect, (void *addr, size_t length, int rights))
{
	// What this does is right even if the call fails.
	if (~rights & (PROT_READ | PROT_WRITE))
		finish(begin(PAGES_PROTECT, addr, length), NULL);
	return NEXT(mprotect)(addr, length, rights);
}

INTERPOSE(int, madvise, (void *addr, size_t length, int advice))
{
	long change = 0;
	if (advice == MADV_FREE && registered((uintptr_t)addr, length))
		return 0; // the kernel would not take pinned pages either
	if (advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED)
		change = begin(PAGES_DROP, addr, length);
	if (advice == MADV_REMOVE)
		change = begin(PAGES_DESTROY, addr, length);
	int result = NEXT(madvise)(addr, length, advice);
	// ENOMEM tells of a hole in the range, and the rest has been done.
	finish(change, result == 0 || errno == ENOMEM ? NULL : addr);
	return result;
}

INTERPOSE(void *, shmat, (int id, const void *addr, int flags))
{
	struct shmid_ds segment;
	const void *start = flags & SHM_RND ? (void *)((uintptr_t)addr & -(uintptr_t)SHMLBA) : addr;
	long change = 0;
	if ((flags & SHM_REMAP) && start && has_regions() && shmctl(id, IPC_STAT, &segment) == 0)
		change = begin(PAGES_UNMAP, start, segment.shm_segsz);
	void *result = NEXT(shmat)(id, addr, flags);
	finish(change, result != (void *)-1 ? NULL : start);
	return result;
}

INTERPOSE(int, shmdt, (const void *addr))
{
	long change = begin(PAGES_DETACH, addr, PTRDIFF_MAX);
	int result = NEXT(shmdt)(addr);
	finish(change, result == 0 ? NULL : addr);
	return result;
}

// Other allocators give memory back through the functions above. That of glibc does
// not, so free and realloc look for the two ways in which it mostly does: it unmaps a
// large block, and it lowers the end of the heap.

extern void *__curbrk;

static void (*next_free)(void *);
static bool heap_is_glibcs;

// find_free reports false if the search itself frees something, which is then lost.
static __attribute__((noinline)) bool find_free(void)
{
	static __thread volatile bool searching __attribute__((tls_model("initial-exec")));
	if (searching)
		return false;
	searching = true;
	int before = errno;
	void *found = dlsym(RTLD_NEXT, "free");
	Dl_info allocator, glibc;
	bool same = dladdr(found, &allocator) && dladdr(gnu_get_libc_version(), &glibc) && allocator.dli_fbase == glibc.dli_fbase;
	__atomic_store_n(&heap_is_glibcs, same, __ATOMIC_RELAXED);
	__atomic_store_n(&next_free, found, __ATOMIC_RELEASE);
	errno = before;
	searching = false;
	return true;
}

// A first search from within dlerror would spoil its message.
static __attribute__((constructor)) void find_free_early(void)
{
	if (!LOAD(next_free))
		find_free();
}

static inline bool heap_matters(void *block)
{
	return has_regions() && block && LOAD(heap_is_glibcs);
}

// own_pages returns the pages of a block that glibc has mapped by itself, if a region
// has some of them, and otherwise NULL.
static inline char *own_pages(void *block, size_t *length)
{
	const size_t is_mapped = 2; // in the size that precedes a block
	if (!(((size_t *)block)[-1] & is_mapped))
		return NULL;
	uintptr_t start = ((uintptr_t)block - 1) & -(uintptr_t)getpagesize();
	*length = (uintptr_t)block + malloc_usable_size(block) - start;
	return registered(start, *length) ? (char *)start : NULL;
}

static inline void check_heap_end(void *before)
{
	uintptr_t now = (uintptr_t)LOAD(__curbrk);
	if (now < (uintptr_t)before && page_up(now) < (uintptr_t)before)
		finish(begin(PAGES_GONE, (void *)page_up(now), (uintptr_t)before - page_up(now)), NULL);
}

static __attribute__((noinline)) void free_beside_regions(void *block)
{
	size_t length;
	char *pages = own_pages(block, &length);
	if (pages) {
		size_t first = getpagesize(); // holds the size, which free will read
		finish(begin(PAGES_DESTROY, pages, first), NULL);
		if (length > first)
			finish(begin(PAGES_UNMAP, pages + first, length - first), NULL);
	}
	void *heap_end = LOAD(__curbrk);
	next_free(block);
	check_heap_end(heap_end);
}

INTERPOSE(void, free, (void *block))
{
	if (!LOAD(next_free) && !find_free())
		return;
	if (heap_matters(block))
		free_beside_regions(block);
	else
		next_free(block);
}

INTERPOSE(void *, realloc, (void *block, size_t size))
{
	if (!heap_matters(block))
		return NEXT(realloc)(block, size);
	size_t length;
	if (!own_pages(block, &length)) {
		void *heap_end = LOAD(__curbrk);
		void *result = NEXT(realloc)(block, size);
		check_heap_end(heap_end);
		return result;
	}
	// glibc would move the pages, and not tell before.
	void *copy = NULL;
	if (size > 0) {
		copy = malloc(size);
		if (!copy)
			return NULL;
		size_t old_size = malloc_usable_size(block);
		memcpy(copy, block, size < old_size ? size : old_size);
	}
	free_beside_regions(block);
	return copy;
}

// AddressSanitizer refuses to start behind another library, which might hide calls
// from it. These functions pass each one on.
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
