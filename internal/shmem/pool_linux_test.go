package shmem

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestABlockIsAtItsOffsetInASealedFile(t *testing.T) {
	p := newTestPool(t)
	for i, size := range []int{1, page + 1, minSpan - page, minSpan, 3*minSpan + 1, usualFileSize + 1, 1} {
		b := alloc(t, p, size)
		defer p.Free(b)
		assert.Equal(t, RoundUp(size), cap(b.Mem))
		other, err := MapReadOnly(b.FD, b.Offset, size)
		require.NoError(t, err)
		b.Mem[size-1] = byte(i + 1)
		assert.EqualValues(t, i+1, other[size-1])
		Unmap(other)
		assert.Error(t, unix.Ftruncate(b.FD, 0))
	}
}

// Each goroutine writes through its stale slices, while all check that their
// blocks start as zero and keep what they wrote.
func TestStaleSlicesReachNoOtherBlock(t *testing.T) {
	p := newTestPool(t)
	var workers sync.WaitGroup
	for seed := range uint64(4) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			mark := byte(seed + 1)
			ends := func(mem []byte) [2]byte { return [2]byte{mem[0], mem[len(mem)-1]} }
			write := func(mem []byte, value byte) { mem[0], mem[len(mem)-1] = value, value }
			var live []Block
			var stale [][]byte
			for range 1000 {
				b, err := p.Alloc(1 + random.IntN(1<<random.IntN(24)))
				if !assert.NoError(t, err) || !assert.Zero(t, ends(b.Mem)) {
					break
				}
				if random.IntN(10) == 0 {
					p.Cancel(b)
					continue
				}
				write(b.Mem, mark)
				live = append(live, b)
				if len(live) < 20 {
					continue
				}
				i := random.IntN(len(live))
				assert.Equal(t, [2]byte{mark, mark}, ends(live[i].Mem))
				p.Free(live[i])
				write(live[i].Mem, 0xff)
				stale = append(stale, live[i].Mem)
				live = slices.Delete(live, i, i+1)
				if random.IntN(10) == 0 {
					write(stale[random.IntN(len(stale))], 0xff)
				}
			}
			freeAll(p, live)
		})
	}
	workers.Wait()
}

func TestManyBlocksNeedFewMappingsAndFiles(t *testing.T) {
	p := newTestPool(t)
	before := mappings(t)
	blocks := make([]Block, 100_000)
	for i := range blocks {
		blocks[i] = alloc(t, p, 4096)
	}
	assert.Less(t, mappings(t)-before, 100)
	assert.Len(t, p.files, 1+len(blocks)*page/usualFileSize)
	freeAll(p, blocks)
}

func TestChurnLeavesOnlyWhatSurvivorsNeed(t *testing.T) {
	needSmallPages(t)
	for _, c := range []struct{ size, rounds, survivors int }{
		{4096, 20_000, 0},
		{4096, 20_000, 4},
		{1<<20 + 1, 4000, 0},
		{1 << 20, 8000, 16},
		{200 << 20, 2000, 0},
		{200 << 20, 2000, 4},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			if !inOwnProcess(t) {
				return
			}
			p := newTestPool(t)
			tables, maps := statusKiB(t, "VmPTE"), mappings(t)
			var kept []Block
			for i := range c.rounds {
				b := alloc(t, p, c.size)
				b.Mem[0] = 1
				if i*c.survivors%c.rounds < c.survivors {
					kept = append(kept, b)
				} else {
					p.Free(b)
				}
			}
			assert.Less(t, statusKiB(t, "VmPTE")-tables, 600+8*c.survivors)
			assert.Less(t, mappings(t)-maps, 100+2*c.survivors)
			assert.Equal(t, c.survivors, residentPages(t, p))
			assert.Len(t, p.files, 1)
			freeAll(p, kept)
		})
	}
}

func TestASurvivorKeepsOnePageTableOfALargeSpan(t *testing.T) {
	needSmallPages(t)
	p := newTestPool(t)
	p.mapped += 1024 * usualFileSize // as if the pool were that large
	defer func() { p.mapped -= 1024 * usualFileSize }()
	survivor := alloc(t, p, 1)
	defer p.Free(survivor)
	tables, maps := statusKiB(t, "VmPTE"), mappings(t)
	for range usualFileSize>>20 - 1 {
		b := alloc(t, p, 1<<20)
		require.Same(t, survivor.span, b.span)
		b.Mem[0] = 1
		p.Free(b)
	}
	assert.Less(t, statusKiB(t, "VmPTE")-tables, 200)
	assert.Less(t, mappings(t)-maps, 20)
}

func TestManySurvivorsMakeSpansAndFilesGrow(t *testing.T) {
	p := newTestPool(t)
	var kept []Block
	for range 5000 {
		b := alloc(t, p, 1)
		kept = append(kept, b)
		p.finish(b.span) // as if the rest had come and gone
	}
	assert.Greater(t, len(p.current.mem), 16*minSpan)
	assert.Less(t, len(p.files), 40)
	freeAll(p, kept)
	assert.Len(t, p.files, 1)
}

func TestCancelledBlocksUseNoAddressesUp(t *testing.T) {
	p := newTestPool(t)
	p.Free(alloc(t, p, minSpan))
	before := addresses.reserved
	for _, size := range []int{minSpan + 1, usualFileSize + 1} {
		for range 100 {
			p.Cancel(alloc(t, p, size))
		}
	}
	assert.LessOrEqual(t, addresses.reserved, before+before/4+2*minReservation)
}

func TestCancelledBlocksDoNotScatterTheOthers(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	p := newTestPool(t)
	before := mappings(t)
	for range 500 {
		p.Cancel(alloc(t, p, usualFileSize))
		p.Free(alloc(t, p, minSpan))
	}
	assert.Less(t, mappings(t)-before, 100)
}

func TestBlocksOutliveTheirPool(t *testing.T) {
	p := newTestPool(t)
	early := alloc(t, p, 1)
	p.Close()
	late := alloc(t, p, 1)
	early.Mem[0], late.Mem[0] = 1, 2
	p.Free(early)
	assert.EqualValues(t, 2, late.Mem[0])
	p.Free(late)
	assert.Empty(t, p.files)
	assert.NotContains(t, readProc(t, "maps"), "test-pool")
}

func TestWhatCannotBePunchedIsNotReused(t *testing.T) {
	p := newTestPool(t)
	keeper, b := alloc(t, p, 1), alloc(t, p, minSpan)
	defer p.Free(keeper)
	b.Mem[0] = 1
	f := b.span.file
	f.fd = -1
	p.Free(b)
	f.fd = b.FD
	next := alloc(t, p, minSpan)
	defer p.Free(next)
	assert.Zero(t, next.Mem[0])
}

func TestFilesObeyALimitOnTheirSize(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	const most = 1<<20 + 100
	limit(t, unix.RLIMIT_FSIZE, most)
	p := newTestPool(t)
	for range 10 {
		b := alloc(t, p, 300<<10)
		defer p.Free(b)
		b.Mem[len(b.Mem)-1] = 1
	}
	_, err := p.Alloc(most)
	assert.ErrorContains(t, err, "RLIMIT_FSIZE")
}

func TestAllocFailsCleanlyAtALimitOnAddresses(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	p := newTestPool(t)
	limit(t, unix.RLIMIT_AS, uint64(statusKiB(t, "VmSize"))<<10+512<<20)
	for range 100 {
		b := alloc(t, p, 1<<20)
		defer p.Free(b)
		b.Mem[0] = 1
	}
	_, err := p.Alloc(1 << 30)
	assert.ErrorIs(t, err, unix.ENOMEM)
	p.Free(alloc(t, p, 1<<20))
}

func TestAllocFailsCleanlyWithoutDescriptors(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	p := newTestPool(t)
	defer p.Free(alloc(t, p, 1))
	limit(t, unix.RLIMIT_NOFILE, 0)
	_, err := p.Alloc(usualFileSize)
	assert.ErrorIs(t, err, unix.EMFILE)
	p.Free(alloc(t, p, minSpan))
}

func TestIdleTables(t *testing.T) {
	if page != 4096 {
		t.Skip("the cases are for pages of 4 KiB")
	}
	const m, g = 1 << 20, 1 << 30
	for _, c := range []struct{ freed, run, want extent }{
		{extent{m, 2 * m}, extent{m, 3 * m}, extent{}},
		{extent{m, 2 * m}, extent{0, 7 * m}, extent{0, 2 * m}},
		{extent{m, 5 * m}, extent{m, 6 * m}, extent{2 * m, 6 * m}},
		{extent{g + m, g + 2*m}, extent{m, 3 * g}, extent{g, 2 * g}},
		{extent{g - 4*m, g + m}, extent{m, 2 * g}, extent{g - 4*m, 2 * g}},
		{extent{g, g + m}, extent{0, 600 * g}, extent{0, 512 * g}},
	} {
		assert.Equal(t, c.want, idleTables(c.freed, c.run), "%+v", c)
	}
}

func BenchmarkAllocAndFree(b *testing.B) {
	for _, size := range []int{4096, 1 << 20, 64 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			p := newTestPool(b)
			for b.Loop() {
				p.Free(alloc(b, p, size))
			}
		})
	}
}
