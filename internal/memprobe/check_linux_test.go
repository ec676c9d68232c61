package memprobe

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	readWrite = unix.PROT_READ | unix.PROT_WRITE
	anonymous = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
)

var (
	page  = os.Getpagesize()
	sizes = []int{3 * page, 4 * smallSize}
)

func mmap(t *testing.T, fd, size, prot, flags int) []byte {
	mem, err := unix.Mmap(fd, 0, size, prot, flags)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(mem)) })
	return mem
}

func mapFile(t *testing.T, fileSize, size, prot int) []byte {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(int64(fileSize)))
	return mmap(t, int(file.Fd()), size, prot, unix.MAP_SHARED)
}

func withSecondPage(prot int) func(*testing.T, int) []byte {
	return func(t *testing.T, size int) []byte {
		mem := mmap(t, -1, size, readWrite, anonymous)
		require.NoError(t, unix.Mprotect(mem[page:2*page], prot))
		return mem
	}
}

func needPopulate(t *testing.T) {
	if !canPopulate() {
		t.Skip("the kernel lacks MADV_POPULATE_READ")
	}
}

func TestWhatWouldFaultIsRefused(t *testing.T) {
	for _, c := range []struct {
		name        string
		make        func(t *testing.T, size int) []byte
		read, write string // the cause, if it is refused
	}{
		{name: "heap", make: func(_ *testing.T, size int) []byte { return make([]byte, size) }},
		{name: "sparse file", make: func(t *testing.T, size int) []byte { return mapFile(t, size, size, readWrite) }},
		{name: "file that ends in the last page", make: func(t *testing.T, size int) []byte {
			return mapFile(t, size-page+1, size, readWrite)
		}},
		{name: "read-only page", make: withSecondPage(unix.PROT_READ), write: fmt.Sprintf("offset %d is read-only", page-1)},
		{name: "protected page", make: withSecondPage(unix.PROT_NONE), read: "protected", write: "protected"},
		{name: "read-only file", write: "offset 0 is read-only", make: func(t *testing.T, size int) []byte {
			return mapFile(t, size, size, unix.PROT_READ)
		}},
		{name: "short file", read: "end of its file", write: "end of its file", make: func(t *testing.T, size int) []byte {
			needPopulate(t)
			return mapFile(t, size-page, size, readWrite)
		}},
	} {
		for _, size := range sizes {
			t.Run(fmt.Sprint(c.name, "/", size), func(t *testing.T) {
				mem := c.make(t, size)[1 : size-1]
				for writable, cause := range map[bool]string{false: c.read, true: c.write} {
					err := Check(mem, writable)
					if cause == "" {
						assert.NoError(t, err)
						continue
					}
					assert.ErrorIs(t, err, unix.EFAULT)
					assert.ErrorContains(t, err, cause)
				}
			})
		}
	}
}

func TestUnmappedMemoryIsRefused(t *testing.T) {
	for _, size := range sizes {
		// The lowest page is never mapped, whereas the runtime could fill a hole that the test made.
		p := newProbe(make([]byte, 1), false)
		p.start = 0
		p.end = uintptr(size)
		assert.ErrorIs(t, p.check(), unix.EFAULT)
		p.canPopulate = false
		p.mapsFile = ""
		assert.ErrorContains(t, p.check(), "not mapped")
	}
}

func TestHugePagesThatDoNotExistAreRefused(t *testing.T) {
	needPopulate(t)
	for _, name := range []string{"nr_hugepages", "nr_overcommit_hugepages"} {
		if count, _ := os.ReadFile("/proc/sys/vm/" + name); string(count) != "0\n" {
			t.Skip("the system may have huge pages")
		}
	}
	mem, err := unix.Mmap(-1, 0, 1<<30, readWrite, anonymous|unix.MAP_HUGETLB|unix.MAP_NORESERVE)
	if err != nil {
		t.Skip("no hugetlb:", err)
	}
	defer func() { assert.NoError(t, unix.Munmap(mem)) }()
	for _, size := range sizes {
		assert.ErrorContains(t, Check(mem[:size], true), "huge pages")
	}
}

func TestOnlyThePagesOfTheSliceCount(t *testing.T) {
	for _, size := range sizes {
		mem := mmap(t, -1, size+2*page, unix.PROT_NONE, anonymous)
		require.NoError(t, unix.Mprotect(mem[page:page+size], readWrite))
		assert.NoError(t, Check(mem[page:page+size], true))
		assert.NoError(t, Check(mem[:0], true))
		assert.Error(t, Check(mem[page-1:page+size], true))
		assert.Error(t, Check(mem[page:page+size+1], true))
	}
}

func TestLargeAnonymousMemoryIsNotPopulated(t *testing.T) {
	mem := mmap(t, -1, 256<<20, readWrite, anonymous|unix.MAP_NORESERVE)
	require.NoError(t, Check(mem, true))
	resident := make([]byte, len(mem)/page)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), uintptr(len(mem)), uintptr(unsafe.Pointer(&resident[0])))
	require.Zero(t, errno)
	assert.Zero(t, bytes.Count(resident, []byte{1}))
}

func TestAWriterLosesNothing(t *testing.T) {
	const rounds = 200
	mem := mapFile(t, 3*page, 3*page, readWrite)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range rounds * len(mem) {
			mem[i%len(mem)]++
		}
	})
	for range rounds {
		assert.NoError(t, Check(mem, true))
	}
	writer.Wait()
	assert.Equal(t, bytes.Repeat([]byte{rounds}, len(mem)), mem)
}

func TestWhatTheSystemCannotTellIsAccepted(t *testing.T) {
	needPopulate(t)
	for _, c := range []struct {
		populate, proc      bool
		readOnly, shortFile bool // whether it is refused
	}{
		{populate: true, readOnly: true, shortFile: true},
		{proc: true, readOnly: true},
		{},
	} {
		refuses := func(mem []byte) bool {
			p := newProbe(mem, true)
			p.canPopulate = c.populate
			if !c.proc {
				p.mapsFile = filepath.Join(t.TempDir(), "absent")
			}
			return p.check() != nil
		}
		for _, size := range sizes {
			assert.False(t, refuses(make([]byte, size)), "%+v", c)
			assert.Equal(t, c.readOnly, refuses(mmap(t, -1, size, unix.PROT_READ, anonymous)), "%+v", c)
			assert.Equal(t, c.shortFile, refuses(mapFile(t, page, size, readWrite)), "%+v", c)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, size := range []int{64, 64 << 10, smallSize / 2, 1 << 20, 1 << 30} {
		mem := make([]byte, size)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				if err := Check(mem, true); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
