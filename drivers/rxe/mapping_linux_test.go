package rxe_test

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
)

// mapping is a shared mapping of a file, whose end a test can take away.
type mapping struct {
	file *os.File
	mem  []byte
}

const mappingSize = 256 << 10

// mappingAddress is far below where Linux and Go put mappings of their own
// accord, so that nothing moves into the hole that a test has unmapped.
const mappingAddress = 0x7000_0000

func newMapping(t *testing.T) mapping {
	file := must(os.Create(filepath.Join(t.TempDir(), "mapped")))
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	require.NoError(t, file.Truncate(mappingSize))
	hint := unsafe.Add(nil, mappingAddress) // only the kernel looks at it
	start := must(unix.MmapPtr(int(file.Fd()), 0, hint, mappingSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	t.Cleanup(func() { require.NoError(t, unix.MunmapPtr(start, mappingSize)) })
	if start != hint {
		t.Skipf("the address %#x is taken", mappingAddress)
	}
	return mapping{file: file, mem: unsafe.Slice((*byte)(start), mappingSize)} // just what was mapped
}

// harm takes a mapping away, from an offset to its end.
type harm struct {
	name     string
	readable bool
	apply    func(m mapping, from int) error
}

var harms = []harm{
	{name: "truncated", apply: func(m mapping, from int) error { return m.file.Truncate(int64(from)) }},
	{name: "unmapped", apply: func(m mapping, from int) error {
		return unix.MunmapPtr(unsafe.Pointer(&m.mem[from]), uintptr(mappingSize-from))
	}},
	{name: "PROT_NONE", apply: func(m mapping, from int) error { return unix.Mprotect(m.mem[from:], unix.PROT_NONE) }},
	{name: "read-only", readable: true, apply: func(m mapping, from int) error { return unix.Mprotect(m.mem[from:], unix.PROT_READ) }},
}

func lastPage() int { return mappingSize - os.Getpagesize() }

func TestRegisterRefusesMemoryThatLinuxWouldNotPin(t *testing.T) {
	h := newHost(t, "", 4096)
	rights := []verbs.Access{0, verbs.RemoteRead, verbs.LocalWrite, verbs.LocalWrite | verbs.RemoteWrite, verbs.LocalWrite | verbs.RemoteAtomic}
	for _, harm := range harms {
		for extent, from := range map[string]int{"all": 0, "the last page": lastPage()} {
			t.Run(harm.name+"/"+extent, func(t *testing.T) {
				m := newMapping(t)
				require.NoError(t, harm.apply(m, from))
				for _, access := range rights {
					mr, err := h.pd.Register(m.mem, access)
					if err == nil {
						require.NoError(t, mr.Close())
					}
					if harm.readable && access&verbs.LocalWrite == 0 {
						assert.NoError(t, err, "with rights %v", access)
					} else {
						assert.ErrorIs(t, err, unix.EFAULT, "with rights %v", access)
					}
				}
				if from > 0 {
					_, err := h.pd.Register(m.mem[1:from+1], everyRight)
					assert.ErrorIs(t, err, unix.EFAULT, "with one bad byte")
					mr, err := h.pd.Register(m.mem[1:from], everyRight)
					require.NoError(t, err, "with no bad byte")
					require.NoError(t, mr.Close())
				}
			})
		}
	}
}

func TestRegisterRefusesAHoleInTheMiddle(t *testing.T) {
	h, m := newHost(t, "", 4096), newMapping(t)
	require.NoError(t, unix.MunmapPtr(unsafe.Pointer(&m.mem[mappingSize/2]), uintptr(os.Getpagesize())))
	_, err := h.pd.Register(m.mem, verbs.RemoteRead)
	require.ErrorIs(t, err, unix.EFAULT)
}

func TestReadOnlyMemoryCanBeSentAndRead(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		m := newMapping(t)
		scramble(m.mem, 1)
		require.NoError(t, unix.Mprotect(m.mem, unix.PROT_READ))
		a, b := newHost(t, options, 4096), newHost(t, options, 2*mappingSize)
		mr := must(a.pd.Register(m.mem, verbs.RemoteRead))
		l := newLink(t, options, a, b, verbs.QPConfig{})

		expect(t, l.b, b.mr.Slice(0, mappingSize))
		l.post(t, verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.SGE()}})
		succeeded(t, await(t, l.b.RecvCQ()))
		post(t, l.b, verbs.SendWR{Op: verbs.OpRead, SGL: sgl(b.mr, mappingSize, mappingSize), Remote: mr.Remote()})
		succeeded(t, await(t, l.b.SendCQ()))
		sameBytes(t, m.mem, b.mr.Bytes()[:mappingSize], "what was sent")
		sameBytes(t, m.mem, b.mr.Bytes()[mappingSize:], "what was read")
	})
}
