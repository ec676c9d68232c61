//go:build !linux

package shm

// Listener is always nil on this system, so no link is ever made, and nothing else
// in this file is called.
type Listener struct{}

func Listen(int) *Listener            { return nil }
func (*Listener) Add(*Port)           {}
func (*Listener) Dial(*Port, Address) {}
func (*Listener) Close()              {}

type socket struct{ fd, pid int }

func (socket) wake()           {}
func (socket) drain() bool     { return false }
func (socket) hasHungUp() bool { return true }
func (socket) close()          {}

type socketSet struct{}

func newSocketSet(*Port) *socketSet       { return nil }
func (*socketSet) poll()                  {}
func (*socketSet) add(socket) bool        { return false }
func (*socketSet) remove(socket)          {}
func (*socketSet) close() <-chan struct{} { return nil }

func freePages([]byte) bool             { return false }
func mapFileOf(int, int, uint64) []byte { return nil }
