package dma

// PrefetchWrite starts to take so many cache lines from other processors, for stores
// that will follow. It never faults.
//
//go:noescape
func PrefetchWrite(first *byte, lines int)

// PrefetchRead is PrefetchWrite for loads.
//
//go:noescape
func PrefetchRead(first *byte, lines int)
