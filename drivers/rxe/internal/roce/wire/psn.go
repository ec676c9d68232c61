package wire

// PSN is a packet sequence number. It has 24 bits, and wraps around.
type PSN uint32

const psnMask = 1<<24 - 1

// Add returns the PSN n packets later, or earlier if n is negative.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & psnMask }

// Since returns how many packets p lies after q. Half of all PSNs count as
// lying before q, and give a negative number.
func (p PSN) Since(q PSN) int { return int(int32(p-q) << 8 >> 8) }
