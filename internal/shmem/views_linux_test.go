package shmem

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestFilesThatCouldFaultAreRefused(t *testing.T) {
	const size = 1 << 30 // a multiple of any huge page
	for _, c := range []struct {
		cause        string
		flags, seals int
		offset       int64
	}{
		{cause: "sealed against shrinking", seals: unix.F_SEAL_GROW},
		{cause: "huge pages", flags: unix.MFD_HUGETLB, seals: unix.F_SEAL_SHRINK},
		{cause: "none are at", seals: unix.F_SEAL_SHRINK, offset: size},
		{cause: "none are at", seals: unix.F_SEAL_SHRINK, offset: -1},
	} {
		t.Run(c.cause, func(t *testing.T) {
			fd, err := unix.MemfdCreate("foreign", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING|c.flags)
			if err != nil {
				t.Skip("the kernel has no such memfd:", err)
			}
			defer CloseFD(fd)
			require.NoError(t, unix.Ftruncate(fd, size))
			_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, c.seals)
			require.NoError(t, err)

			_, err = Map(fd, c.offset, page)
			assert.ErrorContains(t, err, c.cause)
			_, err = MapReadOnly(fd, c.offset, page)
			assert.ErrorContains(t, err, c.cause)
			_, err = new(Views).Map(fd, c.offset, page)
			assert.ErrorContains(t, err, c.cause)
		})
	}
}

func TestViewsShareMappingsAndLeaveNone(t *testing.T) {
	pools := []*Pool{newTestPool(t), newTestPool(t)} // the same offsets in different files
	var views Views
	var all []View
	for i := range 1000 {
		p := pools[i%2]
		size := 1 + i*i/8
		b := alloc(t, p, size)
		defer p.Free(b)
		view, err := views.Map(b.FD, b.Offset, size)
		require.NoError(t, err)
		view.Mem[size-1] = 1
		require.EqualValues(t, 1, b.Mem[size-1])
		all = append(all, view)
	}
	assert.Less(t, len(views.windows), 20)
	with := strings.Count(readProc(t, "maps"), "test-pool")
	for _, view := range all {
		require.EqualValues(t, 1, view.Mem[len(view.Mem)-1])
		views.Unmap(view)
	}
	assert.Empty(t, views.windows)
	assert.Less(t, strings.Count(readProc(t, "maps"), "test-pool"), with)
}

func TestARetiredViewReachesNoFile(t *testing.T) {
	mem, fd, err := New("foreign", 2*page)
	require.NoError(t, err)
	defer Unmap(mem)
	defer CloseFD(fd)
	var views Views
	view, err := views.Map(fd, int64(page), page)
	require.NoError(t, err)
	defer views.Unmap(view)
	view.Mem[0] = 1
	views.Retire()
	view.Mem[0] = 2
	assert.EqualValues(t, 1, mem[page])
}
