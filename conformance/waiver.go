package conformance

import (
	"errors"
	"fmt"
	"strings"
)

// Expectation is what a waiver does to its cases.
type Expectation string

// The expectations.
const (
	// ExpectFailure runs the case, and fails the run if it passes.
	ExpectFailure Expectation = "fail"
	// ExpectSkip does not run the case: for one that harms the machine, or that
	// fails only sometimes.
	ExpectSkip Expectation = "skip"
)

// Waiver excuses a driver from a case. One that names no case fails the run.
type Waiver struct {
	_ [0]func() // no ==, so that any field can be added
	// Case is an ID, in which each * stands for any text.
	Case   string      `json:"case"`
	Expect Expectation `json:"expect"`
	Reason string      `json:"reason"`
	// Role, if set, excuses only that role of the device under test, and so only
	// in a run with a peer. The case must still pass in the other.
	Role Role `json:"role,omitempty"`
	// Origin is the file and line that it was read from, if it was.
	Origin string `json:"origin,omitempty"`
}

func (w Waiver) check() error {
	switch {
	case w.Case == "":
		return errors.New("a waiver needs a case")
	case w.Expect == "":
		return fmt.Errorf("a waiver needs expect: %s or expect: %s", ExpectFailure, ExpectSkip)
	case w.Expect != ExpectFailure && w.Expect != ExpectSkip:
		return fmt.Errorf("expect is %q, and must be %s or %s", w.Expect, ExpectFailure, ExpectSkip)
	case strings.TrimSpace(w.Reason) == "":
		return errors.New("a waiver needs a reason")
	}
	return w.Role.check()
}

// name says which waiver this is, for messages.
func (w Waiver) name() string {
	if w.Origin != "" {
		return "the waiver at " + w.Origin
	}
	return fmt.Sprintf("the waiver of %q", w.Case)
}

func (w Waiver) coversRole(role Role) bool { return w.Role == "" || w.Role == role }

func (w Waiver) covers(id string) bool {
	parts := strings.Split(w.Case, "*")
	if len(parts) == 1 {
		return id == w.Case
	}
	rest, ok := strings.CutPrefix(id, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		_, after, found := strings.Cut(rest, part)
		rest, ok = after, ok && found
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}
