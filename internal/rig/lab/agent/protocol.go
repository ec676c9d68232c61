// Package agent runs commands on behalf of a test at the other end of a byte
// stream: a virtual serial port for a guest of the lab, a pipe for its host.
// The stream carries gob values, [Request] one way and [Event] the other.
package agent

import "time"

// PlainUser is the user and group ID of commands that run without privilege.
const PlainUser = 65534

// A Request starts a command or acts on the one that was started with its ID.
type Request struct {
	ID         int
	Start      *Command
	Stdin      []byte
	CloseStdin bool
	Signal     int // for the command's process group
}

// A Command says what to start.
type Command struct {
	Args      []string
	Env       []string // added to the agent's own
	Dir       string
	PlainUser bool
}

// An Event reports a command's output or, last of all, its end.
type Event struct {
	ID     int
	Stdout []byte
	Stderr []byte
	Ended  bool
	Status int    // the exit status, or 128 plus the signal that ended it
	Error  string // why it did not start
}

// Hello is the byte that a guest sends once its kernel is up. It then waits
// for a [Setup], as one line of JSON, and after that serves requests. A saved
// guest is restored between the two, so Setup holds all that differs by run.
const Hello = '!'

// Setup gives a booted guest its identity.
type Setup struct {
	Now     time.Time
	Entropy []byte
	Path    string // $PATH
	Dir     string // the working directory
	MAC     []byte // nil if the guest has no NIC
	IPv4    [4]byte
	IPv6    [16]byte
	MTU     int
	Rxe     bool
}

// Directories that have the same path on the host and in every guest.
const (
	ShareDir = "/run/lab/share" // writable and uncached
	BinDir   = "/run/lab/bin"   // read-only and cached in a guest
)
