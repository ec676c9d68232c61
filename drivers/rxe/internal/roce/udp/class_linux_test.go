package udp

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

func TestMarksAreSeenAfterALongRunOfPlainPackets(t *testing.T) {
	const plain, marked = 0xb8, 0xb8 | ecnBits
	for name, c := range map[string]struct {
		size, missed int
		wantHeader   bool
	}{
		"on short packets":     {size: 8, missed: plainRun},
		"on long packets":      {size: 1024, missed: 1},
		"for a datagram's GRH": {size: 8, wantHeader: true},
	} {
		from, to := newStation(t), newStation(t)
		classOf := func(class uint8, size int) uint8 {
			to.packets = nil
			from.post(wire.Route{To: to.packet.To, TrafficClass: class}, 7, size)
			from.Flush()
			to.collect(t, 1)
			return to.packets[0].TrafficClass
		}
		for range plainRun + classSamples {
			classOf(plain, 8)
		}
		require.Zero(t, classOf(plain, 8), "the link no longer asks")
		if c.wantHeader {
			to.WantIPHeader()
		}
		for range c.missed {
			classOf(marked, c.size)
		}
		for range 2 * plainRun {
			if !assert.EqualValues(t, marked, classOf(marked, c.size), name) {
				break
			}
		}
	}
}
