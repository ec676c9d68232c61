package pinning

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
)

type anyMR struct{}

func (anyMR) Redirect(verbs.Memory) error { return nil }

// modelRegion is a region as an adapter has it: a part of the pages that it has pinned.
type modelRegion struct {
	*Region
	pages        [][]byte
	skip, length int
}

func (m *modelRegion) bytes() []byte { return bytes.Join(m.pages, nil)[m.skip:][:m.length] }

func (m *modelRegion) write(data []byte) {
	for at := m.skip; len(data) > 0; {
		n := copy(m.pages[at/os.Getpagesize()][at%os.Getpagesize():], data)
		data = data[n:]
		at += n
	}
}

// A program registers, writes and replaces parts of a mapping at random. Some of its
// calls fail. The regions and the program must see what they would with pinned pages.
func TestRegionsKeepTheirPages(t *testing.T) {
	const pages = 12
	page := os.Getpagesize()
	table, err := NewTable()
	require.NoError(t, err)
	mem, err := unix.Mmap(-1, 0, pages*page, readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(mem)) }()
	base := uintptr(unsafe.Pointer(&mem[0]))
	mapped := make([][]byte, pages)
	for i := range mapped {
		mapped[i] = make([]byte, page)
	}
	var regions []*modelRegion
	closeOldest := func() {
		require.NoError(t, regions[0].Update([]byte{}, func() error { return nil }))
		regions = regions[1:]
	}

	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	for range 400 {
		from := random.IntN(len(mem))
		to := from + 1 + random.IntN(len(mem)-from)
		first, last := from/page, (to+page-1)/page
		start, end := base+uintptr(first*page), base+uintptr(last*page)
		kind := []Kind{Unmap, Drop, Destroy}[random.IntN(3)]
		switch random.IntN(4) {
		case 0:
			pinned := append([][]byte(nil), mapped[first:last]...)
			regions = append(regions, &modelRegion{table.Add(anyMR{}, mem[from:to]), pinned, from % page, to - from})
			if len(regions) > 4 {
				closeOldest()
			}
		case 1:
			change := table.Begin(kind, start, end)
			require.NoError(t, unix.Madvise(mem[first*page:last*page], unix.MADV_DONTNEED))
			change.End(0)
			for i := first; i < last; i++ {
				mapped[i] = make([]byte, page)
			}
		case 2:
			table.Begin(kind, start, end).End(start)
		case 3:
			if len(regions) > 0 {
				r := regions[random.IntN(len(regions))]
				data := make([]byte, r.length)
				_, _ = source.Read(data) // never fails
				r.write(data)
				_, err := r.WriteAt(data, 0)
				require.NoError(t, err)
			}
		}
		require.True(t, bytes.Equal(bytes.Join(mapped, nil), mem), "the program's memory")
		for _, r := range regions {
			got := make([]byte, r.length)
			_, err := r.ReadAt(got, 0)
			require.NoError(t, err)
			require.True(t, bytes.Equal(r.bytes(), got), "a region")
		}
	}

	for len(regions) > 0 {
		closeOldest()
	}
	require.Zero(t, table.slots.view.count.Load())
	if far := stashBase; uint64(uintptr(far)) == far {
		// Go's heap starts at a random address, which may lie further on in the room for stashes.
		require.Positive(t, table.stashed)
		require.Empty(t, readMappings(uintptr(far), uintptr(far+table.stashed)), "stashes")
	}
}
