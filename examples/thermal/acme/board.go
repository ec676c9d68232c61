package acme

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// board simulates sensors that warm by a degree each time they are read.
type board struct {
	mu      sync.Mutex
	sensors map[string]float64
	peak    float64
}

func newBoard() *board { return &board{sensors: map[string]float64{"asic": 60, "optics": 40}} }

func (b *board) names() ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.sensors)), nil
}

func (b *board) read(sensor string) (float64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, ok := b.sensors[sensor]; !ok {
		return 0, fmt.Errorf("acme: there is no sensor %q", sensor)
	}
	return b.sample(sensor), nil
}

func (b *board) hottest() (float64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(b.sample("asic"), b.sample("optics")), nil
}

func (b *board) highest() (float64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.peak, nil
}

func (b *board) sample(sensor string) float64 {
	b.sensors[sensor]++
	b.peak = max(b.peak, b.sensors[sensor])
	return b.sensors[sensor]
}
