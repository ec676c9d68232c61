//go:build !linux

package spin

import "runtime"

// Yield lets another goroutine run.
func Yield() { runtime.Gosched() }

// Cede lets the process's other goroutines run.
func Cede() { runtime.Gosched() }
