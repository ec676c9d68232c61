package uverbs

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// What a reregistration changes. The kernel and libibverbs use the same numbers.
const (
	ChangeMemory = 1 << iota
	ChangePD
	ChangeAccess
)

// PlanChange returns what a region becomes, and the flags that ask for it.
func (l *Limits) PlanChange(config driver.MRConfig, change driver.MRChange, samePD bool) (driver.MRConfig, int, error) {
	if config.Kind == driver.MemoryDMABuf {
		return config, 0, fmt.Errorf("a region of a dma-buf cannot be changed: %w", errors.ErrUnsupported)
	}
	flags := ChangeAccess
	if !samePD {
		flags |= ChangePD
	}
	// Pages that were pinned for reading may be shared with others, as the page of zeros
	// is. The kernel would grant writes to them, so they have to be pinned again.
	const writes = driver.LocalWrite | driver.WindowBind
	if change.Addr != nil || config.Access&writes == 0 && change.Access&writes != 0 {
		flags |= ChangeMemory
	}
	if change.Addr != nil {
		config = driver.MRConfig{Addr: change.Addr, Length: change.Length, IOVA: change.IOVA, FD: -1}
	}
	config.Access = change.Access
	return config, flags, l.CheckMR(&config)
}
