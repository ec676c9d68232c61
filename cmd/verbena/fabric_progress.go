package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// sweepProgress shows that a long sweep is alive: in place on a terminal, and
// as a line now and then anywhere else.
type sweepProgress struct {
	w        io.Writer
	terminal bool
	next     time.Time
	shown    bool
}

func newSweepProgress(w io.Writer) *sweepProgress {
	file, ok := w.(*os.File)
	p := &sweepProgress{w: w, terminal: ok && term.IsTerminal(int(file.Fd()))}
	p.next = time.Now().Add(2 * p.interval())
	return p
}

func (p *sweepProgress) interval() time.Duration {
	if p.terminal {
		return 200 * time.Millisecond
	}
	return 2 * time.Second
}

func (p *sweepProgress) show(done string) {
	if time.Now().Before(p.next) {
		return
	}
	p.next, p.shown = time.Now().Add(p.interval()), true
	if p.terminal {
		fmt.Fprintf(p.w, "\r%s\x1b[K", done)
	} else {
		fmt.Fprintln(p.w, done)
	}
}

func (p *sweepProgress) clear() {
	if p.terminal && p.shown {
		fmt.Fprint(p.w, "\r\x1b[K")
	}
}
