//go:build amd64 || arm64

package mlx

import (
	"fmt"
	"math/bits"
	"sync"

	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/drivers/uverbs"
)

// maxBlueFlame is how many QPs of a context get a BlueFlame register. A device
// has few UARs for all its processes, and a virtual function very few.
const maxBlueFlame = 16

// uar is a page of doorbells. It lasts as long as its context.
type uar struct {
	mem    []byte
	number uint32 // of the first UAR in it
}

// register is where one QP rings.
type register struct {
	*queue.Register
	uar       uint32
	blueFlame bool
}

// registerPool gives each QP a BlueFlame register of its own while they last.
// The other QPs, and all CQs, share an uncached UAR, so no post takes a lock.
type registerPool struct {
	context       *uverbs.Context
	uncached      uar
	size, perPage int // bytes in a register, or 0 for none; UARs in a page

	mu   sync.Mutex
	free []register
	made int
}

func (p *registerPool) open(context *uverbs.Context, size, perPage int) (err error) {
	p.context, p.perPage = context, max(perPage, 1)
	if size >= 128 && size <= 1024 && bits.OnesCount(uint(size)) == 1 {
		p.size = size
	}
	p.uncached, err = p.allocUAR(command.UARUncached)
	return err
}

func (p *registerPool) allocUAR(kind uint64) (uar, error) {
	var (
		offset         uint64
		length, number uint32
	)
	err := p.context.NewCall(command.ObjectUAR, command.MethodAllocUAR).
		Object(command.AttrUARHandle, 0).Uint64(command.AttrUARType, kind).
		Out(command.AttrUARMmapOffset, uverbs.Bytes(&offset)).Out(command.AttrUARMmapLength, uverbs.Bytes(&length)).
		Out(command.AttrUARPageID, uverbs.Bytes(&number)).Run()
	if err != nil {
		return uar{}, fmt.Errorf("allocate a page of doorbells: %w", err)
	}
	if int(length) < p.perPage*queue.UARSize {
		return uar{}, fmt.Errorf("the kernel's page of doorbells has %d bytes, too few for its %d UARs", length, p.perPage)
	}
	mem, err := p.context.Map(offset, int(length), uverbs.Write)
	return uar{mem, number}, err
}

func (p *registerPool) get() register {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 && p.size > 0 && p.made < maxBlueFlame {
		p.grow()
	}
	if len(p.free) == 0 {
		return register{Register: queue.Doorbell(p.uncached.mem), uar: p.uncached.number}
	}
	r := p.free[0]
	p.free = p.free[1:]
	return r
}

func (p *registerPool) grow() {
	page, err := p.allocUAR(command.UARBlueFlame)
	if err != nil {
		p.size = 0 // BlueFlame only saves time, so the QP does without
		return
	}
	for i := range p.perPage {
		for j := range queue.RegistersPerUAR {
			p.free = append(p.free, register{queue.BlueFlame(page.mem[i*queue.UARSize:], j, p.size), page.number + uint32(i), true})
			p.made++
		}
	}
}

func (p *registerPool) put(r register) {
	if r.blueFlame {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.free = append(p.free, r)
	}
}
