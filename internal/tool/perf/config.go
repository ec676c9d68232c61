package perf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/verbena/verbena/verbs"
)

// Test names a measurement.
type Test string

// The tests.
const (
	SendLat   Test = "send-lat"
	WriteLat  Test = "write-lat"
	ReadLat   Test = "read-lat"
	AtomicLat Test = "atomic-lat"
	SendBW    Test = "send-bw"
	WriteBW   Test = "write-bw"
	ReadBW    Test = "read-bw"
	SendRate  Test = "send-rate" // SendBW with the defaults for small messages in batches
)

// Tests lists them all.
var Tests = []Test{SendLat, WriteLat, ReadLat, AtomicLat, SendBW, WriteBW, ReadBW, SendRate}

// IsLatency reports whether the test has one message in flight and times each.
func (t Test) IsLatency() bool {
	return t == SendLat || t == WriteLat || t == ReadLat || t == AtomicLat
}

// DefaultSize returns the size of message that the test is usually run with.
func (t Test) DefaultSize() int {
	if t.IsLatency() || t == SendRate {
		return 8
	}
	return 64 << 10
}

func (t Test) opcode() verbs.Opcode {
	switch t {
	case WriteLat, WriteBW:
		return verbs.OpWrite
	case ReadLat, ReadBW:
		return verbs.OpRead
	case AtomicLat:
		return verbs.OpFetchAdd
	default:
		return verbs.OpSend
	}
}

// Limits. A server holds its clients to them too.
const (
	MaxSize   = 1 << 30
	MaxDepth  = 1 << 14
	MaxQPs    = 1 << 14
	MaxMemory = 4 << 30 // for the buffers of one end
)

// Config describes one measurement.
type Config struct {
	Test Test `json:"test"`
	Size int  `json:"size"`

	// The test runs for Iterations messages, rounded up to whole groups, or if
	// that is 0, for Duration. A tenth as much comes first, to warm up.
	Duration   time.Duration `json:"duration"`
	Iterations int64         `json:"iterations"`

	// These are for the tests of bandwidth and rate, and 0 means the default.
	Depth int `json:"depth"` // messages in flight, over all QPs
	Batch int `json:"batch"` // messages in one post
	// Signal is the number of messages in a group, of which only the last is
	// signaled. It is a multiple of Batch, and by default equal to it.
	Signal int `json:"signal"`
	QPs    int `json:"qps"` // which take groups in turn

	MTU    int  `json:"mtu"`    // bytes; 0 is the largest that both ports carry
	Verify bool `json:"verify"` // give each message its own bytes, and compare them all
	Events bool `json:"events"` // wait with CQ.Wait, where the default is to poll
	// CM connects the QPs through package cm. On iWARP that is the only way, and needs no asking.
	CM bool `json:"cm,omitempty"`
}

// Validate returns an error that names the first bad field.
func (c Config) Validate() error {
	switch {
	case !slices.Contains(Tests, c.Test):
		return fmt.Errorf("test %q is none of %v", c.Test, Tests)
	case c.Size < 1 || c.Size > MaxSize:
		return fmt.Errorf("size %d is not between 1 and 1 GiB", c.Size)
	case c.Test == AtomicLat && c.Size != 8:
		return fmt.Errorf("an atomic operation has 8 bytes, not %d", c.Size)
	case c.Iterations < 0 || c.Iterations == 0 && c.Duration <= 0:
		return errors.New("the duration or the number of iterations must be positive")
	case c.Depth < 0 || c.Depth > MaxDepth:
		return fmt.Errorf("depth %d is not between 1 and %d", c.Depth, MaxDepth)
	case c.Batch < 0 || c.Batch > cmp.Or(c.Depth, MaxDepth):
		return fmt.Errorf("batch %d is not between 1 and the depth, %d", c.Batch, cmp.Or(c.Depth, MaxDepth))
	case c.Signal < 0 || c.Signal > cmp.Or(c.Depth, MaxDepth):
		return fmt.Errorf("signal %d is not between 1 and the depth, %d", c.Signal, cmp.Or(c.Depth, MaxDepth))
	case c.Batch > 0 && c.Signal%c.Batch != 0:
		return fmt.Errorf("signal %d is not a multiple of the batch, %d", c.Signal, c.Batch)
	case c.QPs < 0 || c.QPs > MaxQPs:
		return fmt.Errorf("%d queue pairs are not between 1 and %d", c.QPs, MaxQPs)
	case c.Test.IsLatency() && max(c.Depth, c.Batch, c.Signal, c.QPs) > 1:
		return fmt.Errorf("%s has one message in flight: depth, batch, signal and queue pairs do not apply", c.Test)
	case c.Test == WriteLat && c.Events:
		return errors.New("write-lat watches memory, so it has no event to wait for")
	case c.MTU != 0 && c.CM:
		return errors.New("the connection manager chooses the MTU itself")
	case c.MTU != 0 && verbs.MTUFor(c.MTU).Bytes() != c.MTU:
		return fmt.Errorf("MTU %d is none of 256, 512, 1024, 2048 and 4096", c.MTU)
	}
	c = c.withDefaults()
	if int64(c.slots())*int64(c.stride()) > MaxMemory {
		return fmt.Errorf("verifying %d messages of %d bytes at a time needs more than %d GiB; lower the depth", c.Depth, c.Size, MaxMemory>>30)
	}
	return nil
}

func (c Config) withDefaults() Config {
	depth, batch := min(max(16<<20/c.Size, 2), 128), 1 // up to 16 MiB in flight
	switch {
	case c.Test.IsLatency():
		depth = 1
	case c.Test == SendRate:
		depth = min(max(16<<20/c.Size, 2), 512)
		batch = min(64, (cmp.Or(c.Depth, depth)+1)/2)
	}
	for c.Signal%batch != 0 { // a group is made of whole batches
		batch--
	}
	c.QPs = cmp.Or(c.QPs, 1)
	c.Batch = cmp.Or(c.Batch, batch)
	c.Signal = cmp.Or(c.Signal, c.Batch)
	if c.Depth == 0 && !c.Test.IsLatency() {
		depth = min(max(depth, 2*c.Signal), MaxDepth)
	}
	c.Depth = cmp.Or(c.Depth, depth) / c.Signal * c.Signal
	return c
}

// slots is the number of messages that an end has room for. Without Verify all
// messages share one buffer in each direction, as in ucx_perftest and perftest.
func (c Config) slots() int {
	if c.Verify {
		return 2 * c.Depth
	}
	return 2
}

// stride keeps each slot on cache lines of its own.
func (c Config) stride() int { return (c.Size + 127) &^ 127 }

// Result is the outcome of one measurement. It has either Latency or Throughput.
type Result struct {
	Test     Test    `json:"test"`
	Size     int     `json:"size"`
	Messages int64   `json:"messages"`
	Seconds  float64 `json:"seconds"`
	Verified bool    `json:"verified"`
	*Latency
	*Throughput
}

// Latency is in microseconds: half a round trip for sends and writes, and the
// whole operation for reads and atomics. Percentiles are good to 1%.
type Latency struct {
	Mean float64 `json:"mean_us"`
	P50  float64 `json:"p50_us"`
	P99  float64 `json:"p99_us"`
	Max  float64 `json:"max_us"`
}

// Throughput counts payload in one direction. A GB is 10^9 bytes.
type Throughput struct {
	GBPerSecond   float64 `json:"gb_per_s"`
	MmsgPerSecond float64 `json:"mmsg_per_s"`
	Depth         int     `json:"depth"`
	Batch         int     `json:"batch"`
	Signal        int     `json:"signal"`
	QPs           int     `json:"qps"`
}
