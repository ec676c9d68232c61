package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// A report prints a check's figures as they come, and remembers a broken limit.
type report struct {
	out    io.Writer
	failed bool
}

func number(v float64) string { return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64) }

// show prints a figure that has no limit.
func (r *report) show(name string, value float64) {
	fmt.Fprintf(r.out, "%-68s %10s\n", name, number(value))
}

func (r *report) atMost(name string, value, limit float64) {
	r.judge(name, value, "at most "+number(limit), value <= limit)
}

func (r *report) under(name string, value, limit float64) {
	r.judge(name, value, "under "+number(limit), value < limit)
}

func (r *report) judge(name string, value float64, limit string, kept bool) {
	if !kept {
		r.failed = true
		limit += ": EXCEEDED"
	}
	fmt.Fprintf(r.out, "%-68s %10s   %s\n", name, number(value), limit)
}
