package queue

import (
	"fmt"
	"math/bits"

	"github.com/verbena/verbena/verbs/driver"
)

// The limits of the device.
const (
	MaxQP         = 1 << 18
	MaxQPDepth    = 1 << 15
	MaxSGE        = 32
	MaxInline     = 1024
	MaxCQ         = 1 << 18
	MaxCQDepth    = 1 << 22
	MaxSRQ        = 1 << 16
	MaxSRQDepth   = 1 << 18
	MaxPD         = 1 << 18
	MaxMR         = 1 << 20
	MaxMW         = 1 << 18
	MaxAH         = 1 << 20
	MaxMRSize     = 1 << 46
	MaxMessage    = 1 << 31
	MaxReadDepth  = 128
	MaxGroups     = 256
	MaxQPsInGroup = 256
)

func checkRange(what string, value, least, most int) error {
	switch {
	case value < least:
		return fmt.Errorf("%w: the %s is %d, and must be at least %d", driver.ErrInvalid, what, value, least)
	case value > most:
		return fmt.Errorf("%w: the %s is %d, and the device allows %d", driver.ErrLimit, what, value, most)
	}
	return nil
}

func ceilPow2(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }
