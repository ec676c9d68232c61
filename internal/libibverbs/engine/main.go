//go:build linux && ibverbs

// Command engine is built as libverbena.so, the half of the library that has the
// logic. libibverbs.so.1, whose source is in ../preload, loads it and calls its
// exported functions.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../preload -D_GNU_SOURCE
#include "engine.h"
*/
import "C"

import (
	"slices"
	"sync"
)

func main() {}

// generation tells this engine's objects from those that a forked child has inherited.
var generation C.uint

//export verbena_start
func verbena_start(number C.uint) C.long {
	generation = number
	return 0
}

var exit struct {
	sync.Mutex
	calls []func()
}

// atExit has call run when the program exits, before those that were added earlier.
func atExit(call func()) {
	exit.Lock()
	defer exit.Unlock()
	exit.calls = append(exit.calls, call)
}

// runExitCalls releases what the program has left open.
func runExitCalls() {
	exit.Lock()
	calls := exit.calls
	exit.calls = nil
	exit.Unlock()
	for _, call := range slices.Backward(calls) {
		call()
	}
}
